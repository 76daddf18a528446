//! A process's one connection to a broker, and the streams and calls that share it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_lite::StreamExt;
use futures_lite::future::poll_once;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Consumer, Event};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};

use super::line::{Line, asking, failure};
use super::message::{End, Envelope, Inbox, Message, Recipient, Segment};
use super::stream::{Pipes, Post, Pump};
use super::{Broker, BrokerError, Trouble, random, runtime};

/// Every virtual host has it, so nothing is left behind. A frozen head and its successor can both be bound to it.
const CALLS: &str = "amq.direct";
const POSTED_AT_ONCE: usize = 64;
/// lapin has no way to wait for messages that come back as unroutable, so they are looked for after these pauses.
const RETURN_CHECKS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];

/// Takes the streams that answer a call, or that call a head.
pub(super) type Arrivals = mpsc::Sender<Pipes>;

#[derive(Clone, PartialEq)]
pub(super) enum Health {
    Sound,
    /// The broker is short of memory or disk, and reads nothing from us for now.
    Blocked(BrokerError),
    Lost(BrokerError),
}

pub(super) struct Switchboard {
    pub health: watch::Sender<Health>,
    broker: Broker,
    line: Line,
    inbox: Inbox,
    post: Post,
    routes: Mutex<Routes>,
}

#[derive(Default)]
struct Routes {
    streams: HashMap<End, mpsc::UnboundedSender<Segment>>,
    calls: HashMap<u64, Arrivals>,
    heads: HashMap<String, Arrivals>,
}

#[derive(Default)]
struct Slot {
    open: Option<(Arc<Switchboard>, Instant)>,
    trouble: Trouble,
    next_try: Option<Instant>,
}

impl Slot {
    async fn find(&mut self, broker: Broker) -> Result<Arc<Switchboard>, BrokerError> {
        if let Some((switchboard, since)) = self.open.clone() {
            let Health::Lost(error) = switchboard.health.borrow().clone() else { return Ok(switchboard) };
            self.open = None;
            self.trouble.forget_if_sound_since(since);
            self.fail(&error);
        }
        if let Some(error) = self.trouble.last().filter(|_| self.next_try > Some(Instant::now())) {
            return Err(error.clone());
        }
        let switchboard = Switchboard::open(broker).await.inspect_err(|error| self.fail(error))?;
        self.open = Some((switchboard.clone(), Instant::now()));
        Ok(switchboard)
    }

    fn fail(&mut self, error: &BrokerError) {
        self.trouble.note(error);
        self.next_try = Some(Instant::now() + self.trouble.pause());
    }
}

impl Switchboard {
    /// However often it is asked, it tries a failing broker only after ever longer pauses.
    pub async fn of(broker: &Broker) -> Result<Arc<Self>, BrokerError> {
        static SLOTS: LazyLock<Mutex<HashMap<Broker, Arc<tokio::sync::Mutex<Slot>>>>> =
            LazyLock::new(Mutex::default);
        let (slot, broker) = (SLOTS.lock().entry(broker.clone()).or_default().clone(), broker.clone());
        runtime()?
            .spawn(async move { slot.lock().await.find(broker).await })
            .await
            .map_err(BrokerError::new)?
    }

    async fn open(broker: Broker) -> Result<Arc<Self>, BrokerError> {
        let (line, inbox) = (Line::open(&broker).await?, Inbox(random()));
        let events = line.connection.events_listener();
        let consumer = asking(&broker, async {
            let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
            line.channel.queue_declare(inbox.name().into(), exclusive, FieldTable::default()).await?;
            // A message counts as acknowledged once it is sent to us, so no consumer timeout applies.
            let on_receipt = BasicConsumeOptions { no_ack: true, ..Default::default() };
            line.channel
                .basic_consume(inbox.name().into(), "".into(), on_receipt, FieldTable::default())
                .await
        });
        let consumer = consumer.await?;
        let (post, posted) = mpsc::channel(POSTED_AT_ONCE);
        let health = watch::Sender::new(Health::Sound);
        let opened = Arc::new(Self { health, broker, line, inbox, post, routes: Mutex::default() });
        let this = opened.clone();
        tokio::spawn(async move {
            let published = Notify::new();
            let error = tokio::select! {
                biased;
                error = this.watch(events) => error,
                error = this.receive(consumer) => error,
                error = this.publish(posted, &published) => error,
                error = this.take_returns(&published) => error,
            };
            this.health.send_replace(Health::Lost(failure(&this.broker, &error)));
            *this.routes.lock() = Routes::default();
            this.line.close();
        });
        Ok(opened)
    }

    /// The answers go to `arrivals`, which is dropped if nobody listens under that name.
    pub fn call(&self, head: &str, arrivals: Arrivals) {
        let (call, mut routes) = (random(), self.routes.lock());
        routes.calls.retain(|_, arrivals| !arrivals.is_closed());
        routes.calls.insert(call, arrivals);
        _ = self.post.try_send((Recipient::Head(head.into()), Message::Call(call)));
    }

    /// Until `arrivals` is closed.
    pub async fn listen(&self, head: &str, arrivals: Arrivals) -> Result<(), BrokerError> {
        self.routes.lock().heads.insert(head.into(), arrivals);
        let (queue, options) = (self.inbox.name().into(), Default::default());
        let bound =
            self.line.channel.queue_bind(queue, CALLS.into(), head.into(), options, FieldTable::default());
        asking(&self.broker, bound).await.inspect_err(|_| self.line.close())
    }

    async fn watch(&self, events: impl futures_lite::Stream<Item = Event>) -> lapin::Error {
        let mut events = std::pin::pin!(events);
        while let Some(event) = events.next().await {
            self.health.send_replace(match event {
                Event::ConnectionBlocked(cause) => Health::Blocked(BrokerError::new(format!(
                    "the broker {} takes no messages: it is {cause}",
                    self.broker
                ))),
                Event::ConnectionUnblocked => Health::Sound,
                Event::Error(error) => return error,
                _ => continue,
            });
        }
        std::io::Error::other("the connection was closed").into()
    }

    async fn receive(&self, mut consumer: Consumer) -> lapin::Error {
        loop {
            match consumer.next().await {
                Some(Ok(delivery)) => self.route(&delivery),
                Some(Err(error)) => return error,
                None => return std::io::Error::other("our queue was closed").into(),
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Anyone with an account may have sent it.
    fn route(&self, delivery: &Delivery) {
        let Ok(Envelope { from, message }) = postcard::from_bytes(&delivery.data) else { return };
        let Routes { streams, calls, heads } = &mut *self.routes.lock();
        if matches!(message, Message::Answer { end, .. } if streams.contains_key(&end)) {
            return;
        }
        // A reply that finds no room is as good as lost, which the peer's timers mend.
        let reply = |message| _ = self.post.try_send((Recipient::Inbox(from), message));
        let mut open = |end: End, arrivals: Option<&Arrivals>, greeting: Option<Message>| {
            let room = arrivals?.try_reserve().ok()?;
            let (pump, feed, pipes) = Pump::new((from, end.other()), self.post.clone());
            // Swept only when the table would grow, which keeps the cost of a stream constant.
            if streams.len() == streams.capacity() {
                streams.retain(|_, feed| !feed.is_closed());
                streams.reserve(streams.len());
            }
            streams.insert(end, feed);
            room.send(pipes);
            let post = self.post.clone();
            Some(tokio::spawn(async move {
                if let Some(greeting) = greeting {
                    _ = post.send((Recipient::Inbox(from), greeting)).await;
                }
                pump.run().await;
            }))
        };
        match message {
            Message::Call(call) => {
                let end = End(random());
                let answer = Message::Answer { call, end: end.other() };
                open(end, heads.get(delivery.routing_key.as_str()), Some(answer));
            }
            Message::Answer { call, end } => {
                if open(end, calls.get(&call), None).is_none() {
                    reply(Message::Reset(end.other()));
                }
            }
            Message::Segment(end, segment) => {
                if streams.get(&end).is_none_or(|feed| feed.send(segment).is_err()) {
                    reply(Message::Reset(end.other()));
                }
            }
            Message::Reset(end) => drop(streams.remove(&end)),
        }
    }

    async fn publish(
        &self,
        mut posted: mpsc::Receiver<(Recipient, Message)>,
        published: &Notify,
    ) -> lapin::Error {
        let mut letters = Vec::new();
        loop {
            posted.recv_many(&mut letters, POSTED_AT_ONCE).await;
            // The first poll queues a message, so they keep their order and go out in one write.
            let mut unwritten = Vec::new();
            for (recipient, message) in letters.drain(..) {
                let mut sending = Box::pin(self.send(recipient, message));
                match poll_once(&mut sending).await {
                    None => unwritten.push(sending),
                    Some(Ok(())) => {}
                    Some(Err(error)) => return error,
                }
            }
            for sending in unwritten {
                if let Err(error) = sending.await {
                    return error;
                }
            }
            published.notify_one();
        }
    }

    async fn send(&self, recipient: Recipient, message: Message) -> lapin::Result<()> {
        let (exchange, key) = match recipient {
            Recipient::Inbox(inbox) => ("", inbox.name()),
            Recipient::Head(name) => (CALLS, name),
        };
        let options =
            BasicPublishOptions { mandatory: !matches!(message, Message::Reset(_)), immediate: false };
        let body =
            postcard::to_stdvec(&Envelope { from: self.inbox, message }).map_err(std::io::Error::other)?;
        let channel = &self.line.channel;
        channel
            .basic_publish(exchange.into(), key.into(), options, &body, BasicProperties::default())
            .await
            .map(drop)
    }

    /// A message comes back when its recipient's queue has gone, which tells of a death sooner than silence does.
    async fn take_returns(&self, published: &Notify) -> lapin::Error {
        loop {
            published.notified().await;
            for pause in RETURN_CHECKS {
                tokio::time::sleep(pause).await;
                let returns = match self.line.channel.wait_for_confirms().await {
                    Ok(returns) => returns,
                    Err(error) => return error,
                };
                let mut routes = self.routes.lock();
                for returned in returns {
                    match postcard::from_bytes(&returned.delivery.data).map(|it: Envelope| it.message) {
                        Ok(Message::Call(call)) => drop(routes.calls.remove(&call)),
                        Ok(Message::Segment(end, _) | Message::Answer { end, .. }) => {
                            drop(routes.streams.remove(&end.other()))
                        }
                        _ => {}
                    }
                }
            }
        }
    }
}
