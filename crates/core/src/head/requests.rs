//! Remembers which requests were carried out, so that a client may repeat one whose answer it missed.

use std::collections::{BTreeMap, VecDeque};

use oarsman_model::client::REMEMBERED_REQUESTS;
use oarsman_model::{JobId, RequestId};

#[derive(Default)]
pub(super) struct RecentRequests {
    jobs: BTreeMap<RequestId, Vec<JobId>>,
    oldest_first: VecDeque<RequestId>,
}

impl RecentRequests {
    pub fn new(stored: Vec<(RequestId, Vec<JobId>)>) -> Self {
        let mut recent = Self::default();
        stored.into_iter().for_each(|(request, jobs)| recent.insert(request, jobs));
        recent
    }

    pub fn get(&self, request: RequestId) -> Option<&Vec<JobId>> {
        self.jobs.get(&request)
    }

    pub fn insert(&mut self, request: RequestId, jobs: Vec<JobId>) {
        self.jobs.insert(request, jobs);
        self.oldest_first.push_back(request);
        if self.oldest_first.len() > REMEMBERED_REQUESTS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.jobs.remove(&oldest);
        }
    }
}
