//! Answers hellos. Every one goes up to the head, which alone says what a worker may keep. Its answer comes down as a
//! [`Seat`], and each dispatcher on the way moves the worker's attempts from its old branch to its new one.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_model::relay::{Ancestors, Path, Seat};
use oarsman_model::worker::{Claim, Hello, ToWorker};
use oarsman_model::{Change, JobId, Moment, Progress, TaskSet, WorkerId, Write, only};

use super::Dispatcher;
use super::member::Member;
use super::suspects::Evidence;
use crate::head::{CommitId, Effect, LinkId};

/// How many tasks of each job a worker is running.
type BusyLanes = BTreeMap<JobId, u32>;

impl Dispatcher {
    /// At the head. `link` is the worker's own if `path` is empty.
    pub(super) fn handle_hello(&mut self, link: LinkId, path: Path, mut hello: Hello) {
        let worker = hello.worker;
        let Some(ancestors) = self.ancestors_along(&path).filter(|_| self.may_seat(&path, &hello)) else {
            let refusal = ToWorker::Refuse { worker, hello_sent: hello.sent };
            return self.outbox.push(if path.is_empty() {
                Effect::Close(link)
            } else {
                Effect::Send(link, refusal)
            });
        };
        if self.members.get(&worker).is_none_or(|member| !member.is_recorded) {
            self.departed.retain(|view| view.name != hello.name || hello.profile.relay.is_some());
            self.outbox.write(Write::Worker { worker, name: hello.name.clone() });
        }
        self.note_arrival(worker, &path);
        let mut concerned = self.register(&hello, path.clone(), path.is_empty().then_some(link));
        self.member_mut(worker).is_recorded = true;
        let busy_lanes = BusyLanes::from_iter(hello.jobs.iter().copied());
        let claims = std::mem::take(&mut hello.claims);
        let revoked;
        (hello.claims, revoked) = if hello.profile.relay.is_some() {
            self.sort_claims_of_relay(worker, claims)
        } else {
            self.gather_claims(worker, &claims, &busy_lanes, &mut concerned);
            claims.into_iter().partition(|claim| self.keeps(worker, claim, &busy_lanes))
        };
        self.take_back_unclaimed(worker, &hello.claims);
        // A worker never mentions a revoked attempt again, so the next head must know that it may have started.
        let loss = if revoked.is_empty() { CommitId::default() } else { self.last_loss };
        let member = self.member_mut(worker);
        // Leases that were held back for the old link have just been taken back, so they delay nothing.
        member.barrier = member.adoption.max(loss);

        let live = |&id: &JobId| Some((id, self.jobs.get(&id).filter(|job| !job.is_closed)?.spec.clone()));
        let specs = busy_lanes.keys().filter_map(live).collect();
        let seat = Seat { hello, revoked, path, ancestors, specs, is_void: false };
        self.pass_on(seat, concerned);
        if self.members[&worker].is_draining {
            self.tell(worker, ToWorker::Drain);
        }
    }

    fn may_seat(&self, path: &Path, hello: &Hello) -> bool {
        let member = self.members.get(&hello.worker);
        // It lingered on a link that the worker has given up, and lacks the attempts that started since.
        let is_stale = member.is_some_and(|member| hello.sent < member.greeted);
        // A relay's links outlast a head, so this could be older than what the ledger says of the worker.
        let may_be_stale = member.is_some_and(|member| member.is_unheard);
        let needs_the_head = hello
            .claims
            .iter()
            .any(|claim| self.jobs.get(&claim.job).is_some_and(|job| job.needs_the_head()));
        let proof = self.arrangement.as_ref().map(|it| it.proof);
        let is_impostor = hello.profile.relay.as_ref().is_some_and(|role| Some(role.proof) != proof);
        !is_stale && !is_impostor && (path.is_empty() || !(may_be_stale || needs_the_head))
    }

    pub(super) fn ancestors_along(&self, path: &[WorkerId]) -> Option<Ancestors> {
        path.iter().map(|relay| Some(self.members.get(relay)?.role()?.addresses.clone())).collect()
    }

    /// At the relay `me`. `link` is the worker's, if it has said this hello here and is still there.
    pub fn follow_seat(&mut self, me: WorkerId, link: Option<LinkId>, seat: Seat) {
        let worker = seat.hello.worker;
        let below =
            seat.path.iter().position(|&relay| relay == me).map(|place| seat.path[place + 1..].to_vec());
        if self.members.get(&worker).is_some_and(|member| seat.hello.sent < member.greeted) {
            // A head that had just started took an old hello for the newest, so the worker must say another.
            self.close_link(worker);
            self.outbox.push_all(link.map(Effect::Close));
            let claims = seat.hello.claims.iter().filter(|_| below.is_none());
            claims.for_each(|it| self.revoke(it.job, &it.tasks.clone().into()));
            let branch = self.members[&worker].path.first().copied();
            return branch.into_iter().for_each(|it| self.tell(it, ToWorker::Seat(Box::new(seat.clone()))));
        }
        let is_parent = below.as_ref().is_some_and(Vec::is_empty);
        let link = link.inspect(|&link| self.outbox.push_all(seat.is_void.then_some(Effect::Close(link))));
        let link = link.filter(|_| is_parent && !seat.is_void);
        let mut concerned = self.register(&seat.hello, below.clone().unwrap_or_default(), link);
        let busy_lanes = BusyLanes::from_iter(seat.hello.jobs.iter().copied());
        self.gather_claims(worker, &seat.hello.claims, &busy_lanes, &mut concerned);
        seat.revoked.iter().for_each(|claim| self.lose_rest_of_bundle(worker, claim));
        self.take_back_unclaimed(worker, &seat.hello.claims);
        for (id, share) in &self.members[&worker].shares {
            self.jobs.get_mut(id).into_iter().for_each(|job| job.narrow_grant(share.lanes));
        }
        if below.is_none() {
            self.holdings(worker).into_iter().for_each(|(job, held)| self.drop_held(job, worker, &held));
            self.remove_member(worker);
            return concerned
                .into_iter()
                .for_each(|it| self.tell(it, ToWorker::Seat(Box::new(seat.clone()))));
        }
        seat.specs.iter().for_each(|(id, spec)| self.learn(*id, spec.clone()));
        seat.hello.claims.iter().for_each(|claim| self.take_over(worker, claim));
        for (id, _) in self.holdings(worker) {
            let lanes = busy_lanes.get(&id).copied().unwrap_or(0);
            self.set_lanes(id, worker, |_| lanes);
            self.job_mut(id).widen_grant(lanes);
        }
        self.pass_on(seat, concerned);
    }

    /// Returns the relays here that had the worker below them, or have it now.
    fn register(&mut self, hello: &Hello, path: Path, link: Option<LinkId>) -> BTreeSet<WorkerId> {
        let (worker, now) = (hello.worker, self.now);
        self.close_link(worker);
        self.drop_shadows_on(worker);
        self.links.extend(link.map(|link| (link, worker)));
        let member = self.members.entry(worker).or_insert_with(|| Member::new(hello.name.clone(), now));
        let concerned = member.path.first().into_iter().chain(path.first()).copied().collect();
        (member.link, member.path, member.heard) = (link, path, now);
        (member.is_lost, member.is_unheard, member.activity) = (false, false, None);
        (member.capacity, member.greeted) = (hello.capacity.clone(), hello.sent);
        member.leaves_at = hello.time_left.map_or(Moment::NEVER, |left| now + left);
        member.is_draining |= hello.leaving;
        member.knows.clear();
        member.shapes.clear();
        member.place.clone_from(&hello.place);
        member.profile.clone_from(&hello.profile);
        self.note_member(worker);
        concerned
    }

    /// Makes the worker hold what it claims and a relay holds. No other worker can have started the same attempt.
    fn gather_claims(
        &mut self,
        worker: WorkerId,
        claims: &[Claim],
        busy_lanes: &BusyLanes,
        concerned: &mut BTreeSet<WorkerId>,
    ) {
        let mut found: BTreeMap<(JobId, WorkerId), TaskSet> = BTreeMap::new();
        for Claim { job, tasks, attempt } in claims {
            let Some((_, progress)) = self.job(*job) else { continue };
            let holds = |holder: &&WorkerId| progress.holds_attempt(**holder, tasks.clone(), *attempt);

            let likely = [&worker].into_iter().chain(concerned.iter());
            let holder = likely.chain(progress.held.keys().filter(|it| it.is_relay())).find(holds).copied();
            if let Some(relay) = holder.filter(|&holder| holder != worker) {
                concerned.insert(relay);
                found.entry((*job, relay)).or_default().insert(tasks.clone());
            }
        }
        for ((job, relay), tasks) in found {
            self.shift(job, [relay, worker], &tasks, busy_lanes.get(&job).copied().unwrap_or(0));
        }
    }

    fn shift(&mut self, id: JobId, [from, to]: [WorkerId; 2], tasks: &TaskSet, lanes: u32) {
        tasks.spans().for_each(|tasks| self.change(id, Change::Returned { worker: from, tasks }));
        tasks.spans().for_each(|tasks| self.change(id, Change::Lent { worker: to, tasks }));
        self.set_lanes(id, from, |before| before.saturating_sub(lanes));
        self.set_lanes(id, to, |before| before + lanes);
        self.stirred.insert(from);
        self.member_mut(to).adoption = self.outbox.latest_commit();
    }

    fn keeps(&mut self, worker: WorkerId, claim: &Claim, busy_lanes: &BusyLanes) -> bool {
        let holds = |(_, progress): (_, &Progress)| {
            progress.holds_attempt(worker, claim.tasks.clone(), claim.attempt)
        };
        let lanes = busy_lanes.get(&claim.job).copied().unwrap_or(0);
        let keeps = self.job(claim.job).is_some_and(holds) || self.adopt(worker, claim.clone(), lanes);
        if !keeps {
            self.lose_rest_of_bundle(worker, claim);
        }
        keeps
    }

    /// Into those that it keeps and the others. A relay may be late in hearing that a worker has left it, so its word
    /// takes no task from anyone.
    fn sort_claims_of_relay(&self, relay: WorkerId, claims: Vec<Claim>) -> (Vec<Claim>, Vec<Claim>) {
        let (mut kept, mut revoked) = (Vec::new(), Vec::new());
        for claim in claims {
            let held = self.held_at_attempt(relay, &claim);
            let mut rest = TaskSet::from(claim.tasks.clone());
            rest.remove_all(&held);
            kept.extend(held.spans().map(|tasks| Claim { tasks, ..claim }));
            revoked.extend(rest.spans().map(|tasks| Claim { tasks, ..claim }));
        }
        (kept, revoked)
    }

    pub(super) fn held_at_attempt(&self, worker: WorkerId, claim: &Claim) -> TaskSet {
        let Some((_, progress)) = self.job(claim.job) else { return TaskSet::default() };
        if progress.holds_attempt(worker, claim.tasks.clone(), claim.attempt) {
            return claim.tasks.clone().into();
        }
        let held = progress.held.get(&worker).into_iter().flat_map(|it| it.spans_within(claim.tasks.clone()));
        held.flatten().filter(|&task| progress.current_attempt(task) == claim.attempt).map(only).collect()
    }

    fn take_back_unclaimed(&mut self, worker: WorkerId, kept: &[Claim]) {
        for (job, mut unclaimed) in self.holdings(worker) {
            kept.iter().filter(|it| it.job == job).for_each(|it| unclaimed.remove(it.tasks.clone()));
            self.take_back(job, worker, &unclaimed);
        }
    }

    /// A bundle is kept whole or not at all, and a long task may have outlasted the others in its bundle.
    fn lose_rest_of_bundle(&mut self, worker: WorkerId, claim: &Claim) {
        let rest = self.held_at_attempt(worker, claim);
        if !rest.is_empty() {
            self.lose_job_tasks(claim.job, worker, &rest, Evidence::None);
        }
    }

    /// Gives a lost attempt back to its worker, unless the task was lent again or others have filled a cap.
    fn adopt(&mut self, worker: WorkerId, Claim { job: id, tasks, attempt }: Claim, busy_lanes: u32) -> bool {
        let Some(job) = self.jobs.get_mut(&id) else { return false };
        let lanes = self.members[&worker].shares.get(&id).map_or(0, |share| share.lanes);
        let is_within_caps =
            (busy_lanes <= lanes || job.is_below_max_running()) && (busy_lanes == 0 || job.admits(worker));
        let is_free = is_within_caps
            && job.progress.abandoned.contains_all(tasks.clone())
            && job.progress.attempts.first_run(tasks.clone()) == (attempt, tasks.end)
            && tasks.clone().all(|task| job.ready.contains(task) || job.picky.contains(task));
        if is_free {
            job.withdraw(tasks.clone());
            self.change(id, Change::Adopted { worker, tasks });
            self.set_lanes(id, worker, |lanes| lanes + 1);
            self.member_mut(worker).adoption = self.outbox.latest_commit();
        }
        is_free
    }

    /// For a worker that now holds just what it keeps: welcomes it, or hands all that to the relay that leads to it.
    fn pass_on(&mut self, seat: Seat, concerned: BTreeSet<WorkerId>) {
        let Hello { worker, sent, jobs, companions, .. } = &seat.hello;
        let (worker, branch) = (*worker, self.members[worker].path.first().copied());
        let goes_on = |id: &JobId| seat.specs.iter().any(|(other, _)| other == id);
        let mut orders = Vec::new();
        for &(id, lanes) in jobs {
            if goes_on(&id) {
                orders.extend(self.restore_share(worker, branch, id, lanes));
            } else if branch.is_none() {
                orders.push(ToWorker::Forget(id));
            }
        }
        let barrier = self.lease_barrier();
        for relay in
            concerned.into_iter().filter(|relay| self.members.contains_key(relay)).collect::<Vec<_>>()
        {
            let member = self.member_mut(relay);
            member.barrier = member.barrier.max(barrier);
            self.tell(relay, ToWorker::Seat(Box::new(seat.clone())));
            // The worker may now forget results that another branch had sent.
            let member = self.member_mut(worker);
            member.barrier = member.barrier.max(barrier);
        }
        if branch.is_none() {
            let Seat { revoked, ancestors, .. } = seat.clone();
            self.tell(worker, ToWorker::Welcome { hello_sent: *sent, term: self.term(), revoked, ancestors });
            self.restore_gang(worker, companions.clone());
            self.stirred.insert(worker);
            if self.members[&worker].is_relay() {
                orders.push(ToWorker::Disabled(self.disabled.clone()));
            }
        }
        orders.into_iter().for_each(|order| self.tell(branch.unwrap_or(worker), order));
    }

    /// Returns the orders that the worker may have missed.
    fn restore_share(
        &mut self,
        worker: WorkerId,
        branch: Option<WorkerId>,
        id: JobId,
        claimed_lanes: u32,
    ) -> Vec<ToWorker> {
        self.set_lanes(id, worker, |lanes| lanes.min(claimed_lanes));
        let job = &self.jobs[&id];
        let held = job.progress.held.get(&worker).cloned().unwrap_or_default();
        let mut cancelled = held.clone();
        cancelled.remove_all(&held.common(&job.progress.unfinished));
        let mut orders: Vec<_> = cancelled.spans().map(|tasks| ToWorker::Cancel { job: id, tasks }).collect();
        // Unlike a worker, a relay claims tasks that have not started.
        let is_unwanted = job.progress.halt.is_some() || !held.common(&job.unwanted).is_empty();
        orders.extend((is_unwanted && self.members[&worker].is_relay()).then_some(ToWorker::Recall(id)));
        let holder = branch.unwrap_or(worker);
        if holder != worker {
            // A relay that this one has given up still stands for its workers, until their time is up.
            self.members
                .entry(holder)
                .or_insert_with(|| Member::unheard(holder, String::new(), self.now))
                .heard = self.now;
            self.shift(id, [worker, holder], &held, claimed_lanes);
        }
        self.job_mut(id).health.meet(holder);
        self.member_mut(holder).knows.insert(id);
        orders
    }
}
