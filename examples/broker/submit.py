"""Submits the JSON job on stdin through the gateway, and prints the reply.

    export AMQP_URL=amqp://program:PASSWORD@mq.example.org/jobs
    echo '{"command": "gzip {}", "inputs": ["a.csv", "b.csv"]}' | python submit.py night-17

The argument is the message's id. Sending the same id and job again makes no second job.
"""

import json
import os
import sys

import pika


def main(message_id: str) -> int:
    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        replies = channel.queue_declare("", exclusive=True).method.queue
        properties = pika.BasicProperties(message_id=message_id, reply_to=replies, delivery_mode=2)
        channel.basic_publish("", "oarsman.submit", sys.stdin.buffer.read(), properties, mandatory=True)
        print("the broker has the job; waiting for the head", file=sys.stderr, flush=True)
        _, _, reply = next(channel.consume(replies, auto_ack=True))
    print(reply.decode())
    return 2 if "error" in json.loads(reply) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
