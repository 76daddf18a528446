//! Carries out a head's errands at sites, on a thread for each, since a batch system may take minutes to answer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use oarsman_core::head::Event;
use oarsman_core::sites::Enlistment;
use oarsman_ledger::StateDir;
use oarsman_link::Credentials;
use oarsman_model::site::{Errand, Site, TAG_PREFIX};
use oarsman_sites::Gateway;

use crate::{HeadHandle, NodeError};

/// None to withdraw.
type Order = Option<(Site, Errand)>;

pub(crate) struct Agents {
    head: HeadHandle,
    identity: oarsman_sites::Head,
    agents: HashMap<String, (mpsc::Sender<Order>, JoinHandle<()>)>,
    /// Those that are tidying up after the head's last errand.
    leaving: Vec<JoinHandle<()>>,
}

impl Agents {
    /// Starts the head's allocator. Workers of an earlier head with the same `id` can join this one. A head
    /// without one has new keys, so it cancels the allocations that it finds in its ledger.
    pub fn enlist(
        head: &HeadHandle,
        id: Option<u64>,
        folder: &Path,
        workers: Credentials,
        port: u16,
        sites: Vec<Site>,
    ) -> Result<(), NodeError> {
        let path = StateDir::ledger_in(folder);
        let allocations = head
            .store
            .ledger()
            .and_then(|ledger| ledger.allocations())
            .map_err(NodeError::in_ledger(&path))?;
        let fresh = format!("{TAG_PREFIX}{:08x}", id.unwrap_or_else(crate::random) as u32);
        // Gateways see every tag with the stem, and the allocator keeps only those with the whole of `tag`.
        let (stem, tag) = match allocations.first().and_then(|it| it.tag.get(..fresh.len())) {
            Some(stem) if id.is_none() => (stem.to_owned(), format!("{stem}{:06x}", crate::random() >> 40)),
            _ => (fresh.clone(), fresh),
        };
        let join_text = move |addresses: Option<Vec<String>>| {
            addresses.into_iter().fold(workers.clone(), Credentials::with_addresses).to_text()
        };
        let program: PathBuf = oarsman_exec::linux::own_program().into();
        let identity = oarsman_sites::Head {
            tag: stem,
            program,
            folder: folder.join("sites"),
            port,
            join_text: Arc::new(join_text),
        };
        *head.agents.lock() =
            Some(Self { head: head.clone(), identity, agents: HashMap::new(), leaving: Vec::new() });
        head.event(Event::Enlist(
            Enlistment { tag, session: crate::random() as u32 >> 8, allocations },
            sites,
        ));
        Ok(())
    }

    pub fn send(&mut self, site: Site, errand: Errand) {
        let (errands, _) = self.agents.entry(site.name.clone()).or_insert_with(|| {
            let (errands, inbox) = mpsc::channel();
            let (head, identity) = (self.head.clone(), self.identity.clone());
            (errands, std::thread::spawn(move || attend(&head, &identity, &inbox)))
        });
        drop(errands.send(Some((site, errand))));
    }

    pub fn withdraw(&mut self, name: &str) {
        self.leaving.retain(|thread| !thread.is_finished());
        if let Some((errands, thread)) = self.agents.remove(name) {
            drop(errands.send(None));
            self.leaving.push(thread);
        }
    }

    /// For a head whose sites have all left for good. It holds a copy of the program.
    pub fn remove_folder(&self) {
        drop(std::fs::remove_dir_all(&self.identity.folder));
    }

    pub fn are_done(&self) -> bool {
        self.agents.is_empty() && self.leaving.iter().all(JoinHandle::is_finished)
    }
}

/// Until it is told to withdraw. A head that merely stops leaves its allocations and their files to the next.
fn attend(head: &HeadHandle, identity: &oarsman_sites::Head, inbox: &mpsc::Receiver<Order>) {
    drop(StateDir::make_private(&identity.folder));
    let mut current: Option<(Site, Gateway)> = None;
    for message in inbox {
        let Some((site, errand)) = message else {
            return current.into_iter().for_each(|(_, gateway)| gateway.withdraw());
        };
        current.take_if(|(known, _)| (known.via, &known.access) != (site.via, &site.access));
        let (_, gateway) =
            current.get_or_insert_with(|| (site.clone(), Gateway::new(site.clone(), identity.clone())));
        gateway.perform(errand).into_iter().for_each(|news| head.event(Event::Site(site.name.clone(), news)));
    }
}
