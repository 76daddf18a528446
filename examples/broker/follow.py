"""Prints the gateway's events, a topic and a JSON object on each line, until it is interrupted.

export AMQP_URL=amqp://program:PASSWORD@mq.example.org/jobs
python follow.py                  # everything
python follow.py 'job.*.failed'   # or only these topics
"""

import contextlib
import os
import sys

import pika


def main(topics: list[str]) -> None:
    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        channel = connection.channel()
        queue = channel.queue_declare("", exclusive=True).method.queue
        for topic in topics:
            channel.queue_bind(queue, "oarsman.events", topic)
        print("following", *topics, file=sys.stderr, flush=True)
        for delivery, _, event in channel.consume(queue, auto_ack=True):
            print(delivery.routing_key, event.decode(), flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main(sys.argv[1:] or ["#"])
