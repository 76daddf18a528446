"""A broker user with every permission and no key: URL OUR_JOIN_FILE THEIR_JOIN_FILE.

It keeps all messages in the file `seen`, sends each again, and passes calls for our head on to theirs.
"""

import hashlib
import sys
from pathlib import Path

import pika
import tomllib


def name_of(join_file: str) -> str:
    ca = tomllib.loads(Path(join_file).read_text())["ca"]
    return f"oarsman.head.{hashlib.sha256(ca.encode()).hexdigest()[:16]}"


ours, theirs = map(name_of, sys.argv[2:])
channel = pika.BlockingConnection(pika.URLParameters(sys.argv[1])).channel()
queue = channel.queue_declare("", exclusive=True).method.queue
channel.queue_bind(queue, "amq.rabbitmq.trace", "publish.#")
channel.queue_bind(queue, "amq.direct", ours)
print("ready", flush=True)
repeated = set()
with open("seen", "wb", buffering=0) as seen:
    for delivery, properties, body in channel.consume(queue, auto_ack=True):
        seen.write(body)
        if (delivery.exchange, body) in repeated:
            continue
        repeated.add((delivery.exchange, body))
        if delivery.exchange == "amq.direct":
            channel.basic_publish("amq.direct", theirs, body)
        else:
            exchange, key = properties.headers["exchange_name"], properties.headers["routing_keys"][0]
            channel.basic_publish(exchange, key, body)
