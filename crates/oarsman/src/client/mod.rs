//! Asks a head, and asks again while it restarts. Every request is harmless to repeat.

mod route;
mod status;
mod tasks;
mod upload;

use std::time::{Duration, Instant};

use oarsman_model::client::{Answer, Command, NewJob, Query, Request, ResultPage, Role, Store, WorkerView};
use oarsman_model::{Intake, JobId, JobRecord, Page, RequestId, Span};
use oarsman_node::HeadHandle;

use crate::{Error, ErrorKind, Result};
pub(crate) use route::Route;
use route::{Carrier, Delivery};
pub use status::{JobState, Status};
pub use tasks::TaskView;
pub use upload::Upload;

/// Long enough for a head to restart.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A place in a job's results that nothing follows.
const PAST_ALL_RESULTS: u64 = i64::MAX as u64;

/// A blocking line to one head. A clone has a connection of its own.
pub struct Client {
    carrier: Carrier,
    patience: Duration,
}

/// Asks, and takes the one kind of answer that fits.
macro_rules! ask {
    ($client:expr, $request:expr, $kind:ident) => {
        match $client.ask($request.into())? {
            oarsman_model::client::Answer::$kind(value) => value,
            _ => return Err($crate::Error::engine("the head's answer does not fit the question")),
        }
    };
}
use ask;

impl Clone for Client {
    fn clone(&self) -> Self {
        Self { carrier: Carrier::new(self.carrier.route.clone()), patience: self.patience }
            .through(self.carrier.broker.clone())
    }
}

impl From<HeadHandle> for Client {
    fn from(head: HeadHandle) -> Self {
        Self::new(Route::InProcess(head))
    }
}

impl Client {
    pub(crate) fn new(route: Route) -> Self {
        Self { carrier: Carrier::new(route), patience: PATIENCE }
    }

    /// To a head in this process, which allows it what the token may do; without one, what the owner may.
    pub fn on_behalf(head: HeadHandle, token: Option<String>) -> Self {
        Self::new(Route::OnBehalf { head, token })
    }

    pub(crate) fn through(mut self, broker: Option<crate::Broker>) -> Self {
        self.carrier.broker = broker;
        self
    }

    /// How long a head may be away before a call fails as [`ErrorKind::Unreachable`].
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub fn ask(&mut self, request: Request) -> Result<Answer> {
        self.try_ask(&request, self.patience)?.ok_or_else(|| match &self.carrier.route {
            Route::Folder { credentials: None, .. } => Error::invalid("the job is not running"),
            _ => Error::new(ErrorKind::Unreachable, "no head is running")
                .with_help("start one with `oarsman serve`"),
        })
    }

    /// None if no process owns the ledger for all of `wait_for_head`.
    fn try_ask(&mut self, request: &Request, wait_for_head: Duration) -> Result<Option<Answer>> {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            let may_come_back = matches!(&self.carrier.route, Route::Folder { folder, credentials: Some(_) } if folder.exists());
            let waited = started.elapsed();
            match self.carrier.deliver(request) {
                Ok(Delivery::Answered(reply)) => return Ok(Some(reply?)),
                Ok(Delivery::NoHead) if !may_come_back || waited >= wait_for_head => return Ok(None),
                Ok(Delivery::Busy) if waited >= self.patience.max(PATIENCE) => {
                    return Err(Error::new(
                        ErrorKind::Unreachable,
                        "the process that owns the ledger does not answer",
                    ));
                }
                Err(error) if error.kind != ErrorKind::Unreachable || waited >= self.patience => {
                    return Err(error);
                }
                _ => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Takes all of the jobs or none. They are durable on return.
    pub fn submit(&mut self, jobs: Vec<NewJob>) -> Result<Vec<JobId>> {
        Ok(ask!(self, Command::Submit { request: new_request(), jobs }, JobIds))
    }

    pub fn add(&mut self, job: JobId, pages: Vec<Page>, intake: Intake) -> Result<()> {
        self.order(Command::Add { request: new_request(), job, pages, intake })
    }

    /// Says that an open job gets no more tasks.
    pub fn seal(&mut self, job: JobId) -> Result<()> {
        match self.job(job)?.progress.intake {
            Intake::Sealed => Ok(()),
            Intake::Loading => Err(Error::invalid(format!("job {job} has not received all its inputs"))
                .with_help("wait, or cancel it")),
            _ => self.add(job, Vec::new(), Intake::Sealed),
        }
    }

    /// Without `tasks`, the whole job.
    pub fn cancel(&mut self, job: JobId, tasks: Option<Span>) -> Result<()> {
        self.order(Command::Cancel { job, tasks })
    }

    /// Makes cancelled and skipped tasks wait again, and with `failed` those that failed.
    pub fn resume(&mut self, job: JobId, failed: bool) -> Result<()> {
        self.order(Command::Resume { request: new_request(), job, failed })
    }

    /// Cancels those of `tasks` that have not started and are with no worker, and returns them. With `recall`, the
    /// others are cancelled later if their workers give them back.
    pub fn withdraw(&mut self, job: JobId, tasks: Vec<Span>, recall: bool) -> Result<Vec<Span>> {
        Ok(ask!(self, Command::Withdraw { job, tasks, recall }, Tasks))
    }

    pub fn order(&mut self, request: impl Into<Request>) -> Result<()> {
        self.ask(request.into()).map(drop)
    }

    pub fn job(&mut self, job: JobId) -> Result<JobRecord> {
        let no_such_job = || Error::from(oarsman_model::client::Refusal::NoSuchJob(job));
        match self.try_ask(&Query::Job(job).into(), Duration::ZERO)? {
            Some(Answer::Jobs(mut jobs)) => jobs.pop().ok_or_else(no_such_job),
            _ => Err(no_such_job()),
        }
    }

    /// The next jobs in the order of their ids; none at the end.
    pub fn jobs_after(&mut self, after: Option<JobId>) -> Result<Vec<JobRecord>> {
        Ok(ask!(self, Query::Jobs { after }, Jobs))
    }

    /// Newest first. The unretired are those under way, and those whose hook is still to run.
    pub fn recent(
        &mut self,
        before: Option<JobId>,
        only_unretired: bool,
        most: u32,
    ) -> Result<Vec<JobRecord>> {
        Ok(ask!(self, Query::Recent { before, only_unretired, most }, Jobs))
    }

    /// The newest job that has this origin.
    pub fn latest(&mut self, origin: &[u8]) -> Result<Option<JobRecord>> {
        Ok(ask!(self, Query::Latest { origin: origin.into() }, Jobs).pop())
    }

    /// Results in the order of their commits, from position `after`. Waits up to a second for news.
    pub fn follow(&mut self, job: JobId, after: u64) -> Result<ResultPage> {
        let page = ask!(self, Query::Follow { job, after }, Results);
        if page.batches.is_empty() && !page.is_last && !self.carrier.has_head() {
            if matches!(job, JobId::Run(_)) {
                return Err(Error::engine(format!("job {job} was interrupted"))
                    .with_help(format!("go on with `oarsman resume {job}`")));
            }
            std::thread::sleep(LONGEST_PAUSE);
        }
        Ok(page)
    }

    /// Waits up to a second for the job to end.
    pub fn has_ended_soon(&mut self, job: JobId) -> Result<bool> {
        Ok(self.follow(job, PAST_ALL_RESULTS)?.is_last)
    }

    pub fn explain(&mut self, job: JobId) -> Result<Vec<String>> {
        Ok(ask!(self, Command::Explain(job), Explanation))
    }

    /// Of the jobs that name none.
    pub fn policy(&mut self) -> Result<oarsman_model::PolicyName> {
        Ok(ask!(self, Command::Policy, Policy))
    }

    pub fn sites(&mut self) -> Result<Vec<oarsman_model::site::SiteView>> {
        Ok(ask!(self, Command::Sites, Sites))
    }

    pub fn workers(&mut self) -> Result<Vec<WorkerView>> {
        Ok(ask!(self, Command::Workers, Workers))
    }

    /// None are listed for a head that has its ledger to itself.
    pub fn heads(&mut self) -> Result<oarsman_model::heads::Heads> {
        Ok(ask!(self, Request::Heads, Heads))
    }

    /// The text of the sites in a ledger that heads share.
    pub fn site_definitions(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&ask!(self, Query::SiteDefinitions, Bytes)).into())
    }

    pub fn tokens(&mut self) -> Result<Vec<(String, Role)>> {
        Ok(ask!(self, Query::Tokens, Tokens))
    }

    /// Returns the token. The head keeps only its digest.
    pub fn create_token(&mut self, name: &str, role: Role) -> Result<String> {
        if self.tokens()?.iter().any(|(known, _)| known == name) {
            return Err(Error::invalid(format!("there is a token named `{name}` already"))
                .with_help("revoke it first"));
        }
        let token = oarsman_link::new_token();
        self.order(Store::Token { name: name.into(), role, digest: oarsman_link::token_digest(&token) })?;
        Ok(token)
    }

    pub fn revoke_token(&mut self, name: &str) -> Result<()> {
        if self.tokens()?.iter().all(|(known, _)| known != name) {
            return Err(Error::invalid(format!("there is no token named `{name}`"))
                .with_help("`oarsman token list` shows them"));
        }
        self.order(Store::RevokeToken(name.into()))
    }
}

fn new_request() -> RequestId {
    RequestId(u128::from(oarsman_node::random()) << 64 | u128::from(oarsman_node::random()))
}
