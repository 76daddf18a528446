//! Serves one link: lets its peer do what its key or token allows, and nothing else.

use std::io;
use std::time::{Duration, Instant};

use oarsman_core::head::Event;
use oarsman_exec::files::as_path;
use oarsman_link::{Incoming, Link, Peer};
use oarsman_model::client::{Command, Refusal, Reply, Request, Role};
use oarsman_model::worker::{FromWorker, Hello};
use oarsman_model::{Down, Up};

use super::{HeadHandle, Input, Notice};

const UNKNOWN_TOKEN: &str = "this token is unknown or has been revoked";
const LONGEST_DOUBT: Duration = Duration::from_secs(3);

/// Takes what a listener accepted. A slow handshake delays nobody else.
pub(crate) async fn accept(head: &HeadHandle, incoming: io::Result<Incoming>) {
    let Ok(incoming) = incoming else {
        // Out of descriptors, most likely; the caller waits in the backlog until one is free.
        return tokio::time::sleep(Duration::from_millis(50)).await;
    };
    let head = head.clone();
    tokio::spawn(async move {
        let origin = incoming.origin();
        let admit = async |peer: &Peer| match peer {
            Peer::Client { token } if head.holder_of(token).is_none() => Err(UNKNOWN_TOKEN.to_owned()),
            _ => Ok(()),
        };
        match incoming.handshake(admit).await {
            Ok((peer, link)) => attend(head, peer, link).await,
            // A caller that tries several of our addresses hangs up on all but one.
            Err(oarsman_link::LinkError::Closed) => {}
            Err(oarsman_link::LinkError::Refused(reason)) => {
                head.notify(Notice::Info(format!("refused {origin}: {reason}")))
            }
            Err(error) => head.notify(Notice::Info(format!("refused {origin}: {error}"))),
        }
    });
}

pub(crate) async fn attend(head: HeadHandle, peer: Peer, link: Link) {
    let (sender, mut receiver) = link.split::<Down, Up>();
    let (mut worker_link, mut name) = (None, String::new());
    loop {
        match receiver.recv().await {
            // A worker's messages must not wait behind this, so it goes unanswered if need be.
            Ok(Some(Up::Client(Request::Heads))) if worker_link.is_some() && !head.is_confirmed() => {}
            Ok(Some(Up::Client(request))) => {
                let reply = serve(&head, &peer, request).await;
                // What a deposed head knows may be stale. Its links end instead, and the client asks the next.
                head.confirmation().await;
                sender.send(&Down::Client(reply))
            }
            Ok(Some(Up::Worker(message))) if !matches!(peer, Peer::Client { .. }) => {
                let link = *worker_link.get_or_insert_with(|| {
                    let link = head.new_link();
                    head.send(Input::WorkerLink(link, sender.clone()));
                    link
                });
                news_in(&message, &mut name).into_iter().for_each(|news| head.notify(Notice::Info(news)));
                head.event(Event::Worker(link, message));
            }
            Ok(_) | Err(oarsman_link::LinkError::Closed) => break,
            Err(error) => break head.notify(Notice::Info(format!("dropped a link: {error}"))),
        }
    }
    sender.close();
    worker_link.into_iter().for_each(|link| head.event(Event::Disconnected(link)));
}

async fn serve(head: &HeadHandle, peer: &Peer, request: Request) -> Reply {
    head.request(permitted(head, peer, request)?).await
}

impl HeadHandle {
    /// As if it came over a link with this token, or else from the owner. For threads outside the runtime.
    pub fn ask_for(&self, token: Option<String>, request: Request) -> Reply {
        let peer = token.map_or(Peer::Owner, |token| Peer::Client { token });
        let reply = self.ask(permitted(self, &peer, request)?);
        let asked = Instant::now();
        while !self.is_confirmed() {
            if self.is_closed() || asked.elapsed() > LONGEST_DOUBT {
                return Err(Refusal::Unable("this head cannot confirm that it still leads".into()));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        reply
    }
}

fn permitted(head: &HeadHandle, peer: &Peer, mut request: Request) -> Result<Request, Refusal> {
    // Looked up each time, so that revoking a token also ends its use on open links.
    let (user, role) = match peer {
        Peer::Owner => (crate::serve::OWNER.into(), Role::Admin),
        Peer::Client { token } => {
            head.holder_of(token).ok_or_else(|| Refusal::Invalid(UNKNOWN_TOKEN.into()))?
        }
        Peer::Worker if request.is_for_workers() => (String::new(), Role::Viewer),
        Peer::Worker => {
            return Err(Refusal::Invalid(
                "the workers' key can only run tasks; a client needs a token".into(),
            ));
        }
    };
    if role < request.needs() {
        return Err(Refusal::Invalid(format!(
            "this needs the {} role, and the token has {role}",
            request.needs()
        )));
    }
    if let Request::Command(Command::Submit { jobs, .. }) = &mut request {
        jobs.iter_mut().for_each(|job| job.spec.scheduling.user.clone_from(&user));
        // Writing files as the head's user is more than a submitter may do.
        for spec in jobs.iter_mut().map(|job| &mut job.spec).filter(|spec| spec.staging.head_delivers) {
            spec.staging.head_delivers = role == Role::Admin && as_path(&spec.folder).is_dir();
        }
    }
    Ok(request)
}

/// `name` is that of the link's own worker or relay, once it is known.
fn news_in(message: &FromWorker, name: &mut String) -> Option<String> {
    let title = |hello: &Hello| {
        if hello.profile.relay.is_some() {
            format!("the relay on {}", hello.name)
        } else {
            format!("worker {}", hello.name)
        }
    };
    let offer = |hello: &Hello| {
        if hello.profile.relay.is_some() { String::new() } else { format!(" with {}", hello.capacity) }
    };
    match message {
        FromWorker::Hello(hello) => {
            *name = title(hello);
            Some(format!("{name} connected{}", offer(hello)))
        }
        FromWorker::Joining { hello, .. } => {
            Some(format!("{} connected{} through {name}", title(hello), offer(hello)))
        }
        FromWorker::Goodbye { crashed: false } => Some(format!("{name} has left")),
        _ => None,
    }
}
