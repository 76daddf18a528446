//! The `oarsman` command: parses the call, hands it on, and turns the outcome into an exit status.

mod bridge;
mod clean;
mod cluster;
mod gateway;
mod job;
mod kits;
mod machine;
mod report;
mod run;
mod simulate;
mod site;
mod text;
mod values;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use oarsman::{Directory, ErrorKind, Program, Result};

use text::say;

/// Runs very many tasks on whatever machines you can get, and loses none of them.
#[derive(Parser)]
#[command(name = "oarsman", version, max_term_width = 110, after_help = EXAMPLES)]
struct Call {
    /// Reach the served head with this client's credentials file [env: OARSMAN_CONNECT]
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    connect: Option<PathBuf>,
    /// Link head, workers and clients through RabbitMQ: amqp(s)://USER@HOST[,HOST...]/VHOST [env: OARSMAN_BROKER]
    #[arg(long, global = true, value_name = "URL", display_order = 901)]
    broker: Option<String>,
    #[command(subcommand)]
    action: Action,
}

const EXAMPLES: &str = "\
Examples:
  oarsman run 'gzip -9 {}' ::: data/*.csv
  find . -name '*.fits' -print0 | oarsman run -0 solve {}
  oarsman run --table runs.csv './sim --rate {rate} > {name}.out'
  oarsman resume --failed

Exit status: 0 all succeeded, 1 a task failed, 2 the call was wrong, 3 the engine could not go on,
130 interrupted.";

#[derive(Subcommand)]
enum Action {
    /// Run a command for each input, on this machine
    #[command(after_help = job::GRAMMAR)]
    Run(Box<run::Run>),
    /// Go on with a job that was interrupted, or retry its failures
    Resume(run::Resume),
    /// Show how a job stands
    Status(report::ShowStatus),
    /// List a job's tasks
    Tasks(report::Tasks),
    /// Print what tasks wrote
    Logs(report::Logs),
    /// Show how well a job used its slots, and write its timeline
    Report(report::Report),
    /// List all jobs
    Jobs(report::Jobs),
    /// Delete the records of jobs
    Clean(clean::Clean),
    /// Be the head of a cluster
    Serve(cluster::Serve),
    /// Run tasks for the served head, or steer a worker
    Worker(cluster::Worker),
    /// List the served head's workers
    Workers(report::Workers),
    /// List the heads that share a ledger, and which of them leads
    Heads(report::Heads),
    /// Give a job to the served head, and print its id
    #[command(after_help = job::GRAMMAR)]
    Submit(Box<cluster::Submit>),
    /// Add tasks to an open job
    Add(cluster::Add),
    /// Say that an open job gets no more tasks
    Seal(cluster::Seal),
    /// Wait until jobs have ended
    Wait(cluster::Wait),
    /// Stop a job, or some of its tasks
    Cancel(cluster::Cancel),
    /// Say why a job's tasks wait
    Explain(report::Explain),
    /// Show or switch the scheduling policy
    Policy(cluster::Policy),
    /// Try out workers, storage, failures and policies in virtual time
    Simulate(simulate::Simulate),
    /// Write out the result files that the head still holds for a job
    Fetch(cluster::Fetch),
    /// Manage the tokens of clients
    #[command(subcommand)]
    Token(cluster::Token),
    /// Bring the served head's ledger back from its backup
    Restore(cluster::Restore),
    /// Manage the batch systems and hosts that workers come from
    #[command(subcommand)]
    Site(site::SiteAction),
    #[command(flatten)]
    Kit(kits::Kit),
    /// Carry workers' links into a tunnel, on a login host
    #[command(hide = true)]
    Forward {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run a kit within the limits of a job that came over HTTP
    #[command(hide = true)]
    KitJob(web::KitJob),
    /// Serve the Python package over stdin and stdout
    #[command(hide = true)]
    Bridge(bridge::Bridge),
}

fn perform(Call { connect, broker, action }: Call, program: Program) -> Result<ExitCode> {
    let found = Directory::from_env()?;
    let broker = values::broker("--broker", broker)?.or(found.broker.clone());
    let directory = &Directory { connect: connect.or(found.connect.clone()), broker, ..found };
    match action {
        Action::Run(run) => return run.perform(directory),
        Action::Resume(resume) => return resume.perform(directory),
        Action::Submit(submit) => return submit.perform(directory),
        Action::Wait(wait) => return wait.perform(directory),
        Action::Kit(kit) => return kit.perform(directory, program),
        Action::KitJob(job) => return job.perform(),
        Action::Status(status) => status.perform(directory),
        Action::Tasks(tasks) => tasks.perform(directory),
        Action::Logs(logs) => logs.perform(directory),
        Action::Report(report) => report.perform(directory),
        Action::Jobs(jobs) => jobs.perform(directory),
        Action::Clean(clean) => clean.perform(directory),
        Action::Serve(serve) => serve.perform(directory),
        Action::Worker(worker) => worker.perform(directory),
        Action::Workers(workers) => workers.perform(directory),
        Action::Heads(heads) => heads.perform(directory),
        Action::Add(add) => add.perform(directory),
        Action::Seal(seal) => seal.perform(directory),
        Action::Cancel(cancel) => cancel.perform(directory),
        Action::Explain(explain) => explain.perform(directory),
        Action::Policy(policy) => policy.perform(directory),
        Action::Site(site) => site.perform(directory),
        Action::Forward { arguments } => Ok(oarsman_sites::forward(&arguments)?),
        Action::Simulate(simulate) => simulate.perform(),
        Action::Fetch(fetch) => fetch.perform(directory),
        Action::Token(token) => token.perform(directory),
        Action::Restore(restore) => restore.perform(directory),
        Action::Bridge(bridge) => bridge.perform(directory, program),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let program = kits::tasks().start();
    perform(Call::parse(), program).unwrap_or_else(|error| {
        let status = match error.kind {
            ErrorKind::ClosedOutput => return ExitCode::from(128 + libc::SIGPIPE as u8),
            ErrorKind::TaskFailed => 1,
            ErrorKind::Invalid | ErrorKind::NoSuchJob => 2,
            ErrorKind::Unreachable | ErrorKind::Engine => 3,
        };
        say!("error: {error}");
        error.help.inspect(|help| say!("  help: {help}"));
        ExitCode::from(status)
    })
}
