//! Plain messages to and from other programs: a durable queue that they write to, and an exchange that they follow.

use std::time::Duration;

use futures_lite::StreamExt;
use lapin::message::Delivery;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Consumer, ExchangeKind, PublisherConfirm};
use tokio::runtime::Runtime;

use super::line::{Line, asking, failure};
use super::{Broker, BrokerError, runtime};

/// Few, since a process that freezes keeps them from its successor until the broker gives it up.
const LETTERS_HELD: u16 = 8;
const PERSISTENT: u8 = 2;

/// Its calls block. After an error it is of no more use, and the letters that it has not settled come again.
pub struct Desk {
    broker: Broker,
    runtime: &'static Runtime,
    line: Line,
    consumer: Consumer,
    exchange: &'static str,
    unconfirmed: Vec<PublisherConfirm>,
}

pub struct Letter(Delivery);

impl Letter {
    pub fn id(&self) -> Option<&str> {
        self.0.properties.message_id().as_ref().map(|id| id.as_str()).filter(|id| !id.is_empty())
    }

    pub fn body(&self) -> &[u8] {
        &self.0.data
    }
}

impl Desk {
    /// Makes the queue and the topic exchange, unless they are there.
    pub fn open(broker: &Broker, queue: &str, exchange: &'static str) -> Result<Self, BrokerError> {
        let runtime = runtime()?;
        runtime.block_on(async {
            let line = Line::open(broker).await?;
            let (channel, none) = (&line.channel, FieldTable::default);
            let consumer = asking(broker, async {
                channel.confirm_select(Default::default()).await?;
                channel.basic_qos(LETTERS_HELD, Default::default()).await?;
                let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
                channel.exchange_declare(exchange.into(), ExchangeKind::Topic, durable, none()).await?;
                let (durable, mut replicated) =
                    (QueueDeclareOptions { durable: true, ..Default::default() }, none());
                replicated.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
                // RabbitMQ 4 would drop a letter after 20 deliveries, and 3 takes no negative limit.
                replicated.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
                channel.queue_declare(queue.into(), durable, replicated).await?;
                channel.basic_consume(queue.into(), "".into(), Default::default(), none()).await
            });
            let consumer = consumer.await?;
            Ok(Self { broker: broker.clone(), runtime, line, consumer, exchange, unconfirmed: Vec::new() })
        })
    }

    /// None if nothing came in that time.
    pub fn next_letter(&mut self, patience: Duration) -> Result<Option<Letter>, BrokerError> {
        match self.runtime.block_on(async { tokio::time::timeout(patience, self.consumer.next()).await }) {
            Err(_) => Ok(None),
            Ok(Some(Ok(delivery))) => Ok(Some(Letter(delivery))),
            Ok(Some(Err(error))) => Err(failure(&self.broker, &error)),
            Ok(None) => Err(BrokerError::new(format!("the broker {} closed the queue", self.broker))),
        }
    }

    /// Sends the reply, if the letter asks for one, and only then takes the letter off its queue.
    pub fn settle(&mut self, Letter(delivery): Letter, json: &[u8]) -> Result<(), BrokerError> {
        let asked = &delivery.properties;
        if let Some(queue) = asked.reply_to() {
            let id = asked.correlation_id().as_ref().or(asked.message_id().as_ref()).cloned();
            let properties =
                id.into_iter().fold(BasicProperties::default(), BasicProperties::with_correlation_id);
            self.publish("", queue.as_str(), properties, json)?;
        }
        self.confirm()?;
        self.runtime.block_on(asking(&self.broker, delivery.acker.ack(Default::default()))).map(drop)
    }

    /// It is safe with the broker only after [`confirm`](Self::confirm).
    pub fn announce(&mut self, topic: &str, json: &[u8]) -> Result<(), BrokerError> {
        self.publish(self.exchange, topic, BasicProperties::default(), json)
    }

    /// A follower's queue that is full may turn a message down. That is its own choice, and holds up nobody else.
    pub fn confirm(&mut self) -> Result<(), BrokerError> {
        let mut pending = self.unconfirmed.drain(..);
        pending
            .try_for_each(|confirmation| self.runtime.block_on(asking(&self.broker, confirmation)).map(drop))
    }

    fn publish(
        &mut self,
        exchange: &str,
        key: &str,
        properties: BasicProperties,
        json: &[u8],
    ) -> Result<(), BrokerError> {
        let properties =
            properties.with_content_type("application/json".into()).with_delivery_mode(PERSISTENT);
        let sending = self.line.channel.basic_publish(
            exchange.into(),
            key.into(),
            Default::default(),
            json,
            properties,
        );
        self.unconfirmed.push(self.runtime.block_on(asking(&self.broker, sending))?);
        Ok(())
    }
}
