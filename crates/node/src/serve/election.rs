//! The thread that keeps a head's seat at a shared ledger: it shows that the head lives, confirms its term, and
//! takes over when its turn comes.

use std::sync::{Arc, mpsc as sync_mpsc};
use std::time::Duration;

use oarsman_exec::linux::now;
use oarsman_ledger::{Address, Candidate, LedgerError, Seat, Term};
use oarsman_model::heads::Heads;
use oarsman_model::{LEASE_TERM, Moment};
use tokio::sync::{mpsc, watch};

use super::identity::Secrets;
use crate::head::Mandate;

const BEAT: Duration = Duration::from_millis(200);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// When the database is back, the leader has so long to find it too before a standby takes over.
const GRACE: Duration = Duration::from_secs(2);
/// A server that goes down fails in several ways in turn, and only the first is told.
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(10);

pub(super) type Log = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) enum News {
    /// The ledger has been reached, and has these heads. The thread waits for this one's description.
    Reached(Heads, sync_mpsc::Sender<Candidate>),
    Elected(Mandate),
    Fatal(LedgerError),
}

/// The thread ends when this is dropped.
pub(super) struct Election {
    pub news: mpsc::UnboundedReceiver<News>,
    pub heads: watch::Receiver<Heads>,
    /// None until a first leader has made them.
    pub secrets: watch::Receiver<Option<Secrets>>,
}

struct Elector {
    seat: Seat,
    address: Address,
    log: Log,
    news: mpsc::UnboundedSender<News>,
    heads: watch::Sender<Heads>,
    secrets: watch::Sender<Option<Secrets>>,
    office: Option<(Term, watch::Sender<Moment>)>,
    is_announced: bool,
    may_take_over_from: Moment,
}

impl Election {
    pub fn start(address: Address, log: Log) -> std::io::Result<Self> {
        let (sender, news) = mpsc::unbounded_channel();
        let mut elector = Elector {
            seat: Seat::new(address.clone(), crate::random()),
            address,
            log,
            news: sender,
            heads: watch::Sender::default(),
            secrets: watch::Sender::default(),
            office: None,
            is_announced: false,
            may_take_over_from: Moment::default(),
        };
        let election = Self { news, heads: elector.heads.subscribe(), secrets: elector.secrets.subscribe() };
        std::thread::Builder::new().name("election".into()).spawn(move || elector.run())?;
        Ok(election)
    }
}

impl Elector {
    fn run(&mut self) -> Option<()> {
        let (heads, syncs) = self.persist(|it| Ok((it.seat.look()?, it.seat.server_syncs()?)))?;
        if !syncs {
            (self.log)(
                "warning: the database runs with fsync off, so a power loss there can destroy the ledger",
            );
        }
        let (sender, description) = sync_mpsc::channel();
        self.news.send(News::Reached(heads, sender)).ok()?;
        let us = description.recv().ok()?;
        self.persist(|it| it.seat.enrol(&us))?;
        loop {
            self.persist(|it| it.beat(&us))?;
            std::thread::sleep(BEAT);
        }
    }

    fn beat(&mut self, us: &Candidate) -> Result<(), LedgerError> {
        let mut sent = now();
        let mut roll = self.seat.beat(us)?;
        if roll.is_our_turn
            && (sent >= self.may_take_over_from || roll.heads.leader().is_some())
            && let Some(term) = self.seat.take_over(&roll)?
        {
            (self.office, self.is_announced) = (Some((term, watch::Sender::new(sent))), false);
            // A leader starts with a roll that shows it leading.
            sent = now();
            roll = self.seat.beat(us)?;
        }
        update(&self.heads, roll.heads);
        if let Some((term, confirmed)) = self.office.as_ref().filter(|(term, _)| term.ending().is_none()) {
            confirmed.send_replace(sent);
            if !std::mem::replace(&mut self.is_announced, true) {
                let (confirmed, heads) = (confirmed.subscribe(), self.heads.subscribe());
                drop(self.news.send(News::Elected(Mandate { term: term.clone(), confirmed, heads })));
            }
        }
        update(&self.secrets, Secrets::look_up(&mut self.seat)?);
        Ok(())
    }

    /// Tries until it works. None when there is no more use in that.
    fn persist<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T, LedgerError>) -> Option<T> {
        let (mut pause, mut complaint) = (FIRST_PAUSE, None::<(Moment, String)>);
        while !self.news.is_closed() {
            let cause = match attempt(self) {
                Ok(value) => {
                    complaint.inspect(|_| (self.log)("the ledger can be used again"));
                    return Some(value);
                }
                Err(error @ (LedgerError::Version(_) | LedgerError::Damaged(_))) => {
                    self.give_up_office(&error.to_string());
                    drop(self.news.send(News::Fatal(error)));
                    return None;
                }
                Err(LedgerError::Deposed(_)) => continue,
                Err(LedgerError::Server(cause)) => cause,
                Err(error) => error.to_string(),
            };
            // A first failure may only be that of a connection which was closed.
            let is_news =
                |(when, told): &(Moment, String)| *told != cause && now() - *when > BETWEEN_COMPLAINTS;
            if pause > FIRST_PAUSE && complaint.as_ref().is_none_or(is_news) {
                (self.log)(&format!(
                    "warning: cannot use the ledger {}: {cause}; trying again",
                    self.address
                ));
                complaint = Some((now(), cause));
            }
            // Its workers and clients may be able to reach a head that has the ledger.
            if self.office.as_ref().is_some_and(|(_, confirmed)| now() - *confirmed.borrow() > LEASE_TERM) {
                self.give_up_office("it cannot reach the ledger");
            }
            std::thread::sleep(pause);
            (pause, self.may_take_over_from) = (LONGEST_PAUSE.min(pause * 2), now() + GRACE);
        }
        None
    }

    fn give_up_office(&mut self, cause: &str) {
        self.office.take().inspect(|(term, _)| term.end(cause));
    }
}

fn update<T: PartialEq>(watched: &watch::Sender<T>, value: T) {
    if *watched.borrow() != value {
        watched.send_replace(value);
    }
}
