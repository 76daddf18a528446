//! The JSON gateway: other programs submit jobs to a queue, and follow them on an exchange. The broker's permissions
//! alone decide who may.

mod events;
mod submissions;

use std::time::{Duration, Instant};

use oarsman::{Client, Error, Result};
use oarsman_link::{Broker, BrokerError, Desk, Letter, Trouble};
use oarsman_node::{HeadHandle, Notice};

use events::Events;
use submissions::Reply;

const SUBMISSIONS: &str = "oarsman.submit";
const EVENTS: &str = "oarsman.events";
/// A job has at most one event in this time.
const ROUND: Duration = Duration::from_millis(200);
const PAUSE_FOR_HEAD: Duration = Duration::from_secs(1);

enum Setback {
    Broker(BrokerError),
    Head(Error),
}

/// From `--gateway` or its variable. `links` is the broker that workers and clients use.
pub fn chosen(option: Option<String>, links: Option<&Broker>) -> Result<Option<Broker>> {
    let from_variable = Broker::from_variable("OARSMAN_GATEWAY").map_err(Error::invalid)?;
    let gateway = crate::values::broker("--gateway", option)?.or(from_variable);
    if gateway.as_ref().zip(links).is_some_and(|(gateway, links)| gateway.overlaps(links)) {
        return Err(Error::invalid("the gateway needs a virtual host and a user of its own").with_help(
            "every worker and client holds the login of --broker, and could run any command with it",
        ));
    }
    Ok(gateway)
}

/// Runs on a thread of its own for as long as this head leads.
pub fn open(broker: Broker, head: HeadHandle) -> std::io::Result<()> {
    let (client, events) = (head.clone().into(), Events::new(head.clone()));
    let mut gateway = Gateway { head, client, events, last_complaint: String::new() };
    std::thread::Builder::new().name("gateway".into()).spawn(move || {
        let mut trouble = Trouble::default();
        while let Err(error) = gateway.attend(&broker, &mut trouble) {
            if trouble.note(&error) {
                gateway.warn(&error);
            }
            std::thread::sleep(trouble.pause());
        }
    })?;
    Ok(())
}

struct Gateway {
    head: HeadHandle,
    client: Client,
    events: Events,
    last_complaint: String,
}

impl Gateway {
    /// Until the head closes or the broker fails.
    fn attend(&mut self, broker: &Broker, trouble: &mut Trouble) -> Result<(), BrokerError> {
        if self.head.is_closed() {
            return Ok(());
        }
        // Before the broker is tried, so that what happens while it is down is announced later.
        _ = self.events.catch_up(&mut self.client);
        let (mut desk, opened) = (Desk::open(broker, SUBMISSIONS, EVENTS)?, Instant::now());
        self.head.notify(Notice::Info(format!("the gateway takes jobs from {SUBMISSIONS} at {broker}")));
        while !self.head.is_closed() {
            let round_ends = Instant::now() + if self.events.are_behind() { ROUND / 20 } else { ROUND };
            while let Some(left) = round_ends.checked_duration_since(Instant::now())
                && let Some(letter) = desk.next_letter(left)?
            {
                let Some(reply) = self.answer(&letter) else { return Ok(()) };
                let json = to_json(&reply);
                if let Some(cause) = reply.refusal() {
                    self.head.notify(Notice::Info(format!("the gateway refused a message: {cause:.300}")));
                    desk.announce("refused", &json)?;
                }
                desk.settle(letter, &json)?;
            }
            match self.events.announce(&mut self.client, &mut desk) {
                Ok(()) => trouble.forget_if_sound_since(opened),
                Err(Setback::Head(error)) => self.bear_with(&error),
                Err(Setback::Broker(error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// None if the head closes first. To give the letter back sooner would count against its limit of deliveries.
    fn answer(&mut self, letter: &Letter) -> Option<Reply> {
        while !self.head.is_closed() {
            match submissions::answer(&mut self.client, letter) {
                Ok(reply) => return Some(reply),
                Err(error) => self.bear_with(&error),
            }
        }
        None
    }

    fn bear_with(&mut self, error: &Error) {
        if std::mem::replace(&mut self.last_complaint, error.message.clone()) != error.message {
            self.warn(error);
        }
        std::thread::sleep(PAUSE_FOR_HEAD);
    }

    fn warn(&self, cause: &dyn std::error::Error) {
        self.head.notify(Notice::Warning(format!("the gateway: {cause}; trying again")));
    }
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it has only text for keys")
}

impl From<BrokerError> for Setback {
    fn from(error: BrokerError) -> Self {
        Self::Broker(error)
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Head(error)
    }
}
