//! Checks and carries out what clients ask. An answer to a change goes out once that change is durable.

use oarsman_model::client::{Answer, Command, NewJob, Refusal, Reply};
use oarsman_model::{
    Amount, Estimates, Inputs, Intake, JobId, JobSpec, Page, Progress, Repeats, RequestId, Source, Write,
};

use super::{Effect, Head, LinkId};

impl Head {
    pub(super) fn handle_command(&mut self, link: LinkId, command: Command) {
        let missing = self.jobs_to_load(&command);
        if !missing.is_empty() {
            for job in missing {
                if self.loading.insert(job) {
                    self.dispatcher.outbox.push(Effect::Load(job));
                }
            }
            return self.parked.push((link, command));
        }
        let only_looks = matches!(
            command,
            Command::Running(_) | Command::Explain(_) | Command::Workers | Command::Policy | Command::Sites
        );
        let reply = Effect::Reply(link, self.execute(command));
        if only_looks {
            self.dispatcher.outbox.push(reply);
        } else {
            self.dispatcher.outbox.push_when_durable(reply);
        }
    }

    fn jobs_to_load(&self, command: &Command) -> Vec<JobId> {
        let mut needed = match command {
            Command::Submit { jobs, .. } => jobs.iter().flat_map(|job| job.spec.parents()).collect(),
            Command::Resume { job, .. } => {
                let parents = self.dispatcher.job(*job).into_iter().flat_map(|(spec, _)| spec.parents());
                parents.chain([*job]).collect()
            }
            Command::Add { job, .. }
            | Command::Cancel { job, .. }
            | Command::Remove(job)
            | Command::Estimate { job, .. }
            | Command::SetPolicy { job: Some(job), .. }
            | Command::Discard(job)
            | Command::Withdraw { job, .. }
            | Command::Explain(job) => {
                vec![*job]
            }
            Command::SetPolicy { job: None, .. }
            | Command::SetSites { .. }
            | Command::Sites
            | Command::Policy
            | Command::Steer { .. }
            | Command::Running(_)
            | Command::Workers => Vec::new(),
        };
        let is_absent = |job| self.absent.contains(&job) || self.dispatcher.is_being_removed(job);
        needed.retain(|&job| self.dispatcher.job(job).is_none() && !is_absent(job));
        needed
    }

    fn execute(&mut self, command: Command) -> Reply {
        match command {
            Command::Submit { request, jobs } => self.once(request, |head| head.submit(jobs)),
            Command::Add { request, job, pages, intake } => self.once(request, |head| {
                let (spec, progress) = head.dispatcher.job(job).ok_or(Refusal::NoSuchJob(job))?;
                if !progress.takes_inputs() {
                    return Err(Refusal::Invalid(format!("job {job} takes no more inputs")));
                }
                let total = total_after(spec, progress, &pages, intake)?;
                head.dispatcher.grow(job, pages, total, intake);
                Ok(vec![job])
            }),
            Command::Resume { request, job, failed } => self.once(request, |head| {
                let (spec, progress) = head.dispatcher.job(job).ok_or(Refusal::NoSuchJob(job))?;
                // Nothing tells any more which tasks that parent allowed.
                if let Some(parent) = spec.parents().find(|&parent| head.dispatcher.job(parent).is_none())
                    && !progress.reopenable(failed).is_empty()
                {
                    return Err(Refusal::Invalid(format!(
                        "job {job} depends on job {parent}, which was removed; submit it again"
                    )));
                }
                head.dispatcher.reopen(job, failed);
                Ok(vec![job])
            }),
            Command::Cancel { job, tasks } => {
                let total = self.progress(job)?.total;
                if tasks.as_ref().is_some_and(|tasks| tasks.start >= total) {
                    return Err(Refusal::Invalid(format!("job {job} has only {total} tasks")));
                }
                self.dispatcher.cancel(job, tasks);
                Ok(Answer::Done)
            }
            Command::Withdraw { job, tasks, recall } => {
                self.progress(job)?;
                Ok(Answer::Tasks(self.dispatcher.withdraw(job, tasks, recall)))
            }
            Command::Discard(job)
                if self.dispatcher.job(job).is_some_and(|(spec, _)| !spec.is_transient()) =>
            {
                Err(Refusal::Invalid(format!("job {job} is kept until an admin cleans it")))
            }
            Command::Remove(job) | Command::Discard(job) => {
                self.progress(job)?;
                self.dispatcher.remove(job).map(|()| Answer::Done).map_err(Refusal::Invalid)
            }
            Command::Steer { worker, action } => {
                self.dispatcher.steer(&worker, action).map(|()| Answer::Done).map_err(Refusal::Invalid)
            }
            Command::Running(job) => Ok(Answer::Running {
                tasks: self.dispatcher.running_tasks(job),
                time_left: self.dispatcher.time_left(job),
            }),
            Command::Estimate { job, estimates } => {
                self.progress(job).and_then(|_| check_estimates(&estimates))?;
                self.dispatcher.estimate(job, estimates);
                Ok(Answer::Done)
            }
            Command::SetPolicy { job, policy } => {
                job.into_iter().try_for_each(|job| self.progress(job).map(drop))?;
                self.dispatcher.set_policy(job, policy);
                Ok(Answer::Done)
            }
            Command::SetSites { sites, resumed } => {
                self.allocator.set_sites(self.now, sites, resumed.as_deref());
                Ok(Answer::Done)
            }
            Command::Sites => Ok(Answer::Sites(self.allocator.views(self.now))),
            Command::Policy => Ok(Answer::Policy(self.dispatcher.policy)),
            Command::Explain(job) => self.progress(job).map(|_| {
                Answer::Explanation(
                    [self.dispatcher.explain(job), self.allocator.explain(self.now, job, &self.dispatcher)]
                        .concat(),
                )
            }),
            Command::Workers => Ok(Answer::Workers(self.dispatcher.worker_views())),
        }
    }

    fn progress(&self, job: JobId) -> Result<&Progress, Refusal> {
        self.dispatcher.job(job).map(|(_, progress)| progress).ok_or(Refusal::NoSuchJob(job))
    }

    fn once(
        &mut self,
        request: RequestId,
        act: impl FnOnce(&mut Self) -> Result<Vec<JobId>, Refusal>,
    ) -> Reply {
        if let Some(jobs) = self.requests.get(request) {
            return Ok(Answer::JobIds(jobs.clone()));
        }
        let jobs = act(self)?;
        self.dispatcher.outbox.write(Write::Request { request, jobs: jobs.clone() });
        self.requests.insert(request, jobs.clone());
        Ok(Answer::JobIds(jobs))
    }

    /// Takes all of the jobs or none.
    fn submit(&mut self, jobs: Vec<NewJob>) -> Result<Vec<JobId>, Refusal> {
        let totals = jobs
            .iter()
            .enumerate()
            .map(|(place, job)| self.check(place, job))
            .collect::<Result<Vec<_>, _>>()?;
        let mut ids: Vec<JobId> = Vec::new();
        for (NewJob { mut spec, pages, intake, after, after_each, estimates }, total) in
            jobs.into_iter().zip(totals)
        {
            spec.after.extend(after.iter().map(|&place| ids[place as usize]));
            spec.after_each.extend(after_each.iter().map(|&place| ids[place as usize]));
            let job = self.next_job;
            self.next_job = job.next();
            self.dispatcher.create(job, spec);
            estimates.into_iter().for_each(|estimates| self.dispatcher.estimate(job, estimates));
            self.dispatcher.grow(job, pages, total, intake);
            ids.push(job);
        }
        Ok(ids)
    }

    fn check(&self, place: usize, job: &NewJob) -> Result<u32, Refusal> {
        let spec = &job.spec;
        spec.parents().try_for_each(|parent| self.progress(parent).map(drop))?;
        if job.after.iter().chain(&job.after_each).any(|&parent| parent as usize >= place) {
            return Err(Refusal::Invalid("a job can depend only on jobs submitted before it".into()));
        }
        if spec.request.cpus == Amount::ZERO || [spec.max_running, spec.max_workers].contains(&Some(0)) {
            return Err(Refusal::Invalid("CPUs, running tasks and workers must each be more than 0".into()));
        }
        if spec.request.gpus > Amount::ONE && !spec.request.gpus.is_whole() {
            return Err(Refusal::Invalid("a task takes whole GPUs, or a fraction of one".into()));
        }
        job.estimates.iter().try_for_each(|estimates| check_estimates(estimates))?;
        if spec.function().is_some() != (spec.inputs.sources == [Source::Packs]) {
            return Err(Refusal::Invalid("a function takes packs of inputs, and nothing else does".into()));
        }
        total_after(spec, &Progress::new(&spec.inputs), &job.pages, job.intake)
    }
}

/// The number of tasks that a job has once it takes these pages.
fn total_after(spec: &JobSpec, progress: &Progress, pages: &[Page], intake: Intake) -> Result<u32, Refusal> {
    let invalid = |cause: &str| Refusal::Invalid(cause.into());
    let too_many = || Refusal::Invalid(format!("a job has at most {} tasks", Inputs::MAX_TASKS));
    let mut lengths = progress.lengths.clone();
    for Page { source, rows } in pages {
        let source = *source as usize;
        if !spec.inputs.sources.get(source).is_some_and(|source| source.accepts(rows)) {
            return Err(invalid("these inputs do not have the shape of the job's"));
        }
        if source > 0 && progress.total > 0 {
            return Err(invalid("only a job's first source of inputs can grow"));
        }
        lengths[source] = lengths[source].checked_add(rows.len() as u32).ok_or_else(too_many)?;
    }
    let total = Inputs::task_count(&lengths).ok_or_else(too_many)?;
    if spec.search().is_some()
        && (total != u32::from(intake == Intake::Sealed) || spec.repeats != Repeats::OneAtATime)
    {
        return Err(invalid("a search is sealed with one input, and its attempts run one at a time"));
    }
    Ok(if intake == Intake::Loading { progress.total } else { total })
}

fn check_estimates(Estimates { costs, reads, memory, .. }: &Estimates) -> Result<(), Refusal> {
    if [costs, reads, memory].iter().any(|list| list.len() > Estimates::MAX_TASKS as usize) {
        return Err(Refusal::Invalid(format!("at most {} tasks can have estimates", Estimates::MAX_TASKS)));
    }
    Ok(())
}
