//! Drives the core's relay, on a thread of its own in a worker's spawner.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::head::LinkId;
use oarsman_core::relay::{Config, Effect, Event, Relay};
use oarsman_exec::linux::now;
use oarsman_link::{Incoming, Peer, Sender, TlsListener, token_digest};
use oarsman_model::client::Refusal;
use oarsman_model::relay::{Ancestors, RelayKey, RelayRole};
use oarsman_model::worker::{FromWorker, Place, ToWorker};
use oarsman_model::{Down, Up, WorkerId};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::downloads::Upstream;
use super::{Cluster, Parent, redial_pause, say};
use crate::following::{RollCall, load_credentials};
use crate::listening::advertised;

/// How long the last words may take to reach the parent.
const FAREWELL: Duration = Duration::from_millis(500);

/// The worker that runs a relay.
#[derive(Clone)]
pub(super) struct Host {
    pub id: WorkerId,
    pub name: String,
    pub cluster: Cluster,
}

/// A worker has at most one.
pub(super) struct OwnRelay {
    /// None for a local worker.
    host: Option<Host>,
    thread: Option<Thread>,
}

struct Thread {
    leave: watch::Sender<bool>,
    ended: oneshot::Receiver<io::Result<()>>,
}

enum Input {
    Event(Event),
    Child(LinkId, Sender<Down>),
    Parent(Sender<Up>),
}

type Inputs = mpsc::UnboundedSender<Input>;

impl OwnRelay {
    /// Starts the relay that the user has asked for, if any.
    pub fn new(host: Option<Host>) -> io::Result<Self> {
        let mut relay = Self { host, thread: None };
        if let Some(key) = relay.host.as_ref().and_then(|host| host.cluster.relay_key.clone()) {
            relay.start(key, None)?;
        }
        Ok(relay)
    }

    /// The head notices by itself if no relay comes of it.
    pub fn elect(&mut self, key: RelayKey, ancestors: Ancestors) {
        if self.thread.is_none()
            && let Err(error) = self.start(key, Some(ancestors))
        {
            say(&format!("cannot become a relay: {error}"));
        }
    }

    /// Without `ancestors`, a new relay follows each that ends.
    fn start(&mut self, key: RelayKey, ancestors: Option<Ancestors>) -> io::Result<()> {
        let Some(host) = self.host.clone() else { return Ok(()) };
        let ((leave, leaving), (done, ended)) = (watch::channel(false), oneshot::channel());
        let runtime = crate::runtime()?;
        std::thread::Builder::new().name("relay".into()).spawn(move || {
            let outcome = runtime.block_on(serve(host, key, ancestors, leaving));
            runtime.shutdown_background();
            done.send(outcome)
        })?;
        self.thread = Some(Thread { leave, ended });
        Ok(())
    }

    /// Ends only if the relay that the user has asked for fails. Safe to cancel.
    pub async fn failure(&mut self) -> io::Error {
        if let Some(thread) = &mut self.thread {
            let outcome = (&mut thread.ended).await;
            self.thread = None;
            match outcome {
                Ok(Err(error)) if self.host.iter().any(|host| host.cluster.relay_key.is_some()) => {
                    return error;
                }
                Ok(Err(error)) => say(&format!("cannot become a relay: {error}")),
                _ => {}
            }
        }
        std::future::pending().await
    }

    /// Returns when its workers have found other parents, or have had their chance to.
    pub async fn leave(self) {
        if let Some(Thread { leave, ended }) = self.thread {
            leave.send_replace(true);
            drop(ended.await);
        }
    }
}

async fn serve(
    host: Host,
    key: RelayKey,
    ancestors: Option<Ancestors>,
    leaving: watch::Receiver<bool>,
) -> io::Result<()> {
    let Cluster { join_file, listen, advertise, .. } = &host.cluster;
    let credentials = load_credentials(join_file).map_err(io::Error::other)?;
    // A head that only this machine can reach has all its workers here.
    let is_local = |address: &String| address.parse::<SocketAddr>().is_ok_and(|it| it.ip().is_loopback());
    let is_private = credentials.broker.is_none()
        && host.cluster.broker.is_none()
        && !credentials.addresses.is_empty()
        && credentials.addresses.iter().all(is_local);
    let address = listen.as_deref().unwrap_or(if is_private { "127.0.0.1:0" } else { "0.0.0.0:0" });
    let listener = TlsListener::bind_relay(address, &credentials, &key.0)
        .await
        .map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}")))?;
    say(&format!("worker {} is a relay on {}", host.name, listener.local_addr()));
    let addresses = advertised(&listener, advertise);
    let role = RelayRole {
        host: host.id,
        addresses,
        is_elected: ancestors.is_some(),
        proof: token_digest(key.0.trim()),
    };
    let upstream = Arc::new(Upstream::new(Parent::Served(host.cluster.clone())));
    loop {
        let config = Config {
            id: WorkerId::of_relay(crate::random()),
            name: host.name.clone(),
            place: Place::default(),
            role: role.clone(),
            via: host.cluster.via.clone(),
            ancestors: ancestors.clone(),
        };
        let (inputs, inbox) = mpsc::unbounded_channel();
        let (parent, children, tasks, dialling, has_said_goodbye) = Default::default();
        let core = Relay::new(now(), config);
        let driver = Driver {
            core,
            cluster: host.cluster.clone(),
            inputs,
            parent,
            children,
            tasks,
            dialling,
            has_said_goodbye,
        };
        driver.run(&listener, inbox, &upstream, leaving.clone()).await;
        if role.is_elected || *leaving.borrow() {
            return Ok(());
        }
    }
}

struct Driver {
    core: Relay,
    cluster: Cluster,
    inputs: Inputs,
    parent: Option<Sender<Up>>,
    children: HashMap<LinkId, Sender<Down>>,
    /// One for each child. They end with this relay.
    tasks: JoinSet<()>,
    /// The one task that makes and reads the link to the parent, with what it has yet to hand over.
    dialling: Option<(JoinSet<()>, mpsc::UnboundedReceiver<Input>)>,
    has_said_goodbye: bool,
}

impl Driver {
    async fn run(
        mut self,
        listener: &TlsListener,
        mut inbox: mpsc::UnboundedReceiver<Input>,
        upstream: &Arc<Upstream>,
        mut leaving: watch::Receiver<bool>,
    ) {
        let mut links = (1..).map(LinkId);
        self.dial(Duration::ZERO);
        loop {
            let (_, from_parent) = self.dialling.as_mut().expect("it is always dialling or connected");
            let input = tokio::select! {
                biased;
                Some(input) = from_parent.recv() => input,
                Some(input) = inbox.recv() => input,
                Ok(()) = leaving.changed() => Input::Event(Event::Leave),
                Some(_) = self.tasks.join_next() => continue,
                incoming = listener.accept() => {
                    match incoming.ok().zip(links.next()) {
                        Some((incoming, link)) => {
                            self.tasks.spawn(attend(incoming, link, self.inputs.clone(), upstream.clone()));
                        }
                        // Out of descriptors, most likely.
                        None => tokio::time::sleep(Duration::from_millis(10)).await,
                    }
                    continue;
                }
                () = crate::sleep_toward(self.core.next_wake()) => Input::Event(Event::Tick),
            };
            let event = match input {
                Input::Event(event) => event,
                Input::Child(link, sender) => {
                    self.children.insert(link, sender);
                    continue;
                }
                Input::Parent(sender) => {
                    self.parent = Some(sender);
                    Event::Connected
                }
            };
            if let Event::ChildDisconnected(link) = event {
                self.children.remove(&link);
            }
            let has_no_parent = matches!(event, Event::Disconnected | Event::Unreachable);
            self.core.handle(now(), event);
            if has_no_parent {
                self.dial(redial_pause());
            }
            while let Some(effect) = self.core.poll_effect() {
                if let Effect::Exit = effect {
                    return self.exit().await;
                }
                self.carry_out(effect);
            }
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Send(beat @ FromWorker::Heartbeat { .. }) => {
                self.parent.as_ref().inspect(|parent| parent.send_urgent(&Up::Worker(beat)));
            }
            Effect::Send(message) => {
                self.has_said_goodbye = matches!(message, FromWorker::Goodbye { .. });
                self.parent.as_ref().inspect(|it| it.send(&Up::Worker(message)));
            }
            Effect::Tell(link, echo @ ToWorker::Echo { .. }) => {
                self.children.get(&link).inspect(|child| child.send_urgent(&Down::Worker(echo)));
            }
            Effect::Tell(link, message) => {
                _ = self.children.get(&link).inspect(|it| it.send(&Down::Worker(message)))
            }
            Effect::Close(link) => _ = self.children.remove(&link).inspect(Sender::close),
            Effect::Reconnect => self.dial(Duration::ZERO),
            Effect::Exit => {}
        }
    }

    /// Drops the last link, and whatever of it is still unread.
    fn dial(&mut self, pause: Duration) {
        self.parent.take().inspect(Sender::close);
        let (cluster, relay) = (self.cluster.clone(), self.core.parent().map(<[String]>::to_vec));
        let ((inputs, inbox), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
        task.spawn(async move {
            tokio::time::sleep(pause).await;
            let Ok(link) = cluster.dial(relay).await else {
                return drop(inputs.send(Input::Event(Event::Unreachable)));
            };
            let (sender, mut receiver) = link.split::<Up, Down>();
            drop(inputs.send(Input::Parent(sender.clone())));
            let mut roll_call = RollCall::new(Some(&cluster.join_file));
            while let Ok(Some(Down::Worker(message))) =
                roll_call.recv(|up| sender.send(up), &mut receiver).await
            {
                drop(inputs.send(Input::Event(Event::Message(message))));
            }
            drop(inputs.send(Input::Event(Event::Disconnected)));
        });
        self.dialling = Some((task, inbox));
    }

    async fn exit(mut self) {
        self.children.values().for_each(Sender::close);
        // Closing a socket that has unread data resets it, which could take the goodbye with it.
        if let Some((task, _)) = self.dialling.as_mut().filter(|_| self.has_said_goodbye) {
            drop(tokio::time::timeout(FAREWELL, task.join_next()).await);
        }
        self.parent.iter().for_each(Sender::close);
    }
}

/// Serves one link from below. Requests for files go up on links of their own, so that they hold up no heartbeat.
async fn attend(incoming: Incoming, link: LinkId, inputs: Inputs, upstream: Arc<Upstream>) {
    let admit = async |peer: &Peer| match peer {
        Peer::Worker => Ok(()),
        _ => Err("this is a relay, and clients call the head".to_owned()),
    };
    let Ok((_, stream)) = incoming.handshake(admit).await else { return };
    let (sender, mut receiver) = stream.split::<Down, Up>();
    drop(inputs.send(Input::Child(link, sender.clone())));
    let mut asking = JoinSet::new();
    while let Ok(Some(message)) = receiver.recv().await {
        match message {
            Up::Worker(message) => drop(inputs.send(Input::Event(Event::Child(link, message)))),
            Up::Client(request) if !request.is_for_workers() => {
                sender.send(&Down::Client(Err(Refusal::Invalid("a relay only passes on tasks".into()))));
            }
            Up::Client(request) => {
                // A caller waits for one answer at a time, so it has given up on any earlier request.
                asking = JoinSet::new();
                let (sender, upstream) = (sender.clone(), upstream.clone());
                asking.spawn(async move { sender.send(&Down::Client(upstream.ask(request).await)) });
            }
        }
    }
    drop(asking);
    sender.close();
    drop(inputs.send(Input::Event(Event::ChildDisconnected(link))));
}
