//! `--http`: starts the web service, with the routes that need this program's reports, sites and kits.

mod kit_job;
mod reports;
mod sites;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use oarsman::{Directory, Result};
use oarsman_ledger::StateDir;
use oarsman_web::kits::Quota;
use oarsman_web::{Certificate, Options, Routes, Scope, Service};

use crate::text::say;
use crate::values;
pub use kit_job::KitJob;

#[derive(Args, Default)]
#[command(next_help_heading = "Web service")]
pub struct WebOptions {
    /// Serve the API and the dashboard: on loopback, unless a host is named, and then with TLS
    #[arg(long, value_name = "[HOST:]PORT", value_parser = oarsman_web::address, num_args = 0..=1, default_missing_value = "7878")]
    http: Option<SocketAddr>,
    /// Its certificate chain, in PEM [default: beyond loopback, a self-signed one]
    #[arg(long, value_name = "FILE", requires_all = ["http", "http_key"])]
    http_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "http_cert")]
    http_key: Option<PathBuf>,
    /// What each token's uploads and kit jobs may store
    #[arg(long, value_name = "SIZE", value_parser = values::memory, default_value = "8G", requires = "http")]
    kit_quota: u64,
    /// Kit jobs at once for each token
    #[arg(long, value_name = "N", value_parser = values::positive_count, default_value = "2", requires = "http")]
    kit_jobs: u32,
    /// CPUs for each kit job, all on one worker
    #[arg(long, value_name = "N", value_parser = values::positive_count, default_value = "1", requires = "http")]
    kit_cpus: u32,
    /// Memory for each process of a kit job
    #[arg(long, value_name = "SIZE", value_parser = values::memory, default_value = "4G", requires = "http")]
    kit_mem: u64,
    /// The longest that a kit job may run
    #[arg(long, value_name = "TIME", value_parser = values::time, default_value = "1h", requires = "http")]
    kit_time: Duration,
}

impl WebOptions {
    pub fn start(self, directory: &Directory) -> Result<Option<Arc<Service>>> {
        let routes = || reports::routes().and(sites::routes()).and(crate::kits::routes());
        self.http.map(|address| self.serve(address, Scope::Cluster, routes(), directory)).transpose()
    }

    fn serve(
        self,
        address: SocketAddr,
        scope: Scope,
        routes: Routes,
        directory: &Directory,
    ) -> Result<Arc<Service>> {
        let Self {
            kit_quota: bytes, kit_jobs: jobs, kit_cpus: cpus, kit_mem: memory, kit_time: time, ..
        } = self;
        StateDir::make_private(directory.state.root())?;
        let options = Options {
            address,
            certificate: self.http_cert.zip(self.http_key).map(|(chain, key)| Certificate { chain, key }),
            host: oarsman_exec::linux::host_name(),
            // The head is this process, whatever other one the environment names.
            directory: Directory { connect: None, token: None, ..directory.clone() },
            scope,
            quota: Quota { bytes, jobs, cpus, memory, time },
            build_job: crate::cluster::build_job,
        };
        Service::start(options, routes)
    }
}

pub fn for_run(address: Option<SocketAddr>, directory: &Directory) -> Result<Option<Arc<Service>>> {
    let Some(address) = address else { return Ok(None) };
    let service = WebOptions::default().serve(address, Scope::Run, reports::routes(), directory)?;
    service.greeting().iter().for_each(|line| say!("{line}"));
    Ok(Some(service))
}
