//! The spawner's main thread: its links to guardian and head, its timers, and signals to tasks.

use std::io;

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::worker::{Config, Event, Leave, Signal, Worker};
use oarsman_exec::linux::{self, Neighbours, ProcessTable};
use oarsman_exec::{Host, Scratch};
use oarsman_link::{Link, LinkError, Receiver, Sender};
use oarsman_model::worker::Place;
use oarsman_model::{Down, Up};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::MissedTickBehavior;

use super::downloads::Downloads;
use super::guardian::{inherited, stand_in};
use super::relay::{self, OwnRelay};
use super::slots::{Chore, Slots};
use super::{
    Cluster, GUARDIAN_ARGUMENT, NO_RELAY, Order, Parent, REFUSED, SPAWNER_ARGUMENT, ToGuardian, ToSpawner,
    WorkerOptions, redial_pause, say,
};

const VITALS_EVERY: Duration = Duration::from_secs(2);
/// How long the last words may take to reach the head.
const FAREWELL: Duration = Duration::from_secs(2);

/// Call it first in `main`: a worker starts this same program again for its own processes, and then this never returns.
pub fn become_helper_if_asked() {
    let Some(role) = std::env::args_os()
        .nth(1)
        .filter(|argument| argument == SPAWNER_ARGUMENT || argument == GUARDIAN_ARGUMENT)
    else {
        return;
    };
    let outcome = prepare().and_then(|()| crate::runtime()).and_then(|runtime| {
        let outcome =
            if role == SPAWNER_ARGUMENT { runtime.block_on(run()) } else { runtime.block_on(stand_in()) };
        runtime.shutdown_background();
        outcome
    });
    linux::end_descendants();
    std::process::exit(outcome.unwrap_or_else(|error| {
        say(&format!("the worker cannot go on: {error}"));
        1
    }));
}

fn prepare() -> io::Result<()> {
    linux::leave_session()?;
    linux::adopt_orphans()?;
    linux::unblock_signals();
    linux::raise_open_files_limit();
    linux::name_process(c"oarsman")
}

/// Returns the exit status.
async fn run() -> io::Result<i32> {
    let (guardian, mut orders) = Link::pair(inherited(io::stdin())?)?.split::<ToGuardian, ToSpawner>();
    let Ok(Some(ToSpawner::Start { worker: id, mark, options, parent })) = orders.recv().await else {
        return Ok(1);
    };
    let parent = *parent;
    let WorkerOptions {
        name,
        allocation,
        capacity,
        gpu_variable,
        gpus,
        default_threads,
        yielding,
        idle_timeout,
        time_limit,
        rank,
        group,
    } = *options;
    let (scratch_folder, is_local) = (parent.scratch_folder(&mark), matches!(parent, Parent::Local(_)));
    let scratch = Scratch::new(scratch_folder.clone(), Box::new(Downloads::new(parent.clone())));
    let host =
        Host::new(name.clone(), gpu_variable, gpus, default_threads, capacity.cpus.rounded_up(), scratch)?;
    let relay_host =
        parent.cluster().map(|cluster| relay::Host { id, name: name.clone(), cluster: cluster.clone() });
    let mut relay = OwnRelay::new(relay_host)?;
    let config = Config {
        rank,
        via: parent.cluster().map(|cluster| cluster.via.clone()).unwrap_or_default(),
        id,
        name,
        place: Place { host: linux::host_name(), allocation, group },
        capacity,
        idle_timeout,
        time_limit,
        is_local,
    };
    let slots = Slots::new(Worker::new(linux::now(), config), host, mark);
    if !is_local {
        std::thread::Builder::new()
            .name("vitals".into())
            .spawn(report_vitals(slots.clone(), Neighbours::of(yielding)))?;
    }

    // A batch system signals every process of its job, so this one hears of it too.
    for kind in [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::user_defined1(),
        SignalKind::user_defined2(),
    ] {
        let (mut signals, slots) = (signal(kind)?, slots.clone());
        tokio::spawn(async move { signals.recv().await.map(|()| slots.handle(Event::Leave(Leave::Stop))) });
    }
    let redial = Arc::new(Notify::new());
    let mut uplink = match parent {
        Parent::Served(cluster) => tokio::spawn(stay_connected(slots.clone(), cluster, redial.clone())),
        Parent::Local(_) => {
            let (slots, link) = (slots.clone(), Link::pair(inherited(io::stdout())?)?);
            tokio::spawn(async move {
                listen(&slots, link, None).await;
                slots.handle(Event::Leave(Leave::Crash));
                Ok(())
            })
        }
    };
    let mut seconds = tokio::time::interval_at(
        tokio::time::Instant::now() + Duration::from_secs(1),
        Duration::from_secs(1),
    );
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut status, mut has_guardian, mut has_uplink) = (0, true, true);
    loop {
        let (chores, wake) = slots.take_chores();
        if do_chores(&slots, chores, &guardian, &redial, &mut relay) {
            break;
        }
        linux::reap_orphans();
        tokio::select! {
            () = slots.needs_main.notified() => {}
            () = crate::sleep_toward(wake) => slots.handle(Event::Tick),
            _ = seconds.tick() => {
                slots.host.memory_kills.are_recent();
            }
            failure = relay.failure() => {
                say(&format!("the relay cannot go on: {failure}"));
                status = NO_RELAY;
                slots.handle(Event::Leave(Leave::Stop));
            }
            ended = &mut uplink, if has_uplink => {
                has_uplink = false;
                if let Ok(Err(refusal)) = ended {
                    say(&refusal.to_string());
                    status = REFUSED;
                    slots.handle(Event::Leave(Leave::Kill));
                }
            }
            order = orders.recv(), if has_guardian => {
                has_guardian = matches!(order, Ok(Some(_)));
                let is_suspension = matches!(order, Ok(Some(ToSpawner::Order(Order::Suspend))));
                slots.handle(event_for(order.ok().flatten()));
                if is_suspension {
                    if do_chores(&slots, slots.take_chores().0, &guardian, &redial, &mut relay) {
                        break;
                    }
                    guardian.send(&ToGuardian::Suspended);
                }
            }
        }
    }
    slots.host.runners.dismiss(None);
    linux::end_descendants();
    if let Some(sender) = slots.set_uplink(None) {
        drop(tokio::time::timeout(FAREWELL, sender.flushed()).await);
        // Closing a socket that has unread data resets it, which could take the goodbye with it.
        if !is_local && has_uplink {
            drop(tokio::time::timeout(FAREWELL, redial.notified()).await);
        }
    }
    // It would say hello again while the relay leaves.
    uplink.abort();
    relay.leave().await;
    drop(std::fs::remove_dir_all(scratch_folder));
    Ok(status)
}

/// For a thread of its own, since reading every process's state is slow on a crowded machine.
fn report_vitals(slots: Arc<Slots>, mut neighbours: Neighbours) -> impl FnOnce() {
    slots.handle(Event::Vitals(linux::vitals()));
    move || loop {
        slots.handle(Event::Vitals(neighbours.measure()));
        std::thread::sleep(VITALS_EVERY);
    }
}

fn event_for(message: Option<ToSpawner>) -> Event {
    match message {
        Some(ToSpawner::Order(Order::Drain)) => Event::Leave(Leave::Drain),
        Some(ToSpawner::Order(Order::Stop)) => Event::Leave(Leave::Stop),
        Some(ToSpawner::Order(Order::Kill)) => Event::Leave(Leave::Kill),
        Some(ToSpawner::Order(Order::Suspend)) => Event::Suspended(true),
        Some(ToSpawner::Order(Order::Continue)) => Event::Suspended(false),
        Some(ToSpawner::Paused) => Event::PausedByGuardian,
        Some(ToSpawner::Start { .. }) | None => Event::Leave(Leave::Crash),
    }
}

/// Returns whether it is time to exit.
fn do_chores(
    slots: &Arc<Slots>,
    chores: Vec<Chore>,
    guardian: &Sender<ToGuardian>,
    redial: &Notify,
    relay: &mut OwnRelay,
) -> bool {
    let mut table = None;
    let mut pausing = Vec::new();
    let mut must_exit = false;
    for chore in chores {
        match chore {
            Chore::Signal(control, signal) => {
                let table = table.get_or_insert_with(ProcessTable::fresh);
                pausing.retain(|other| !Arc::ptr_eq(other, &control));
                match signal {
                    Signal::Stop => control.stop(table),
                    Signal::Kill => control.kill(table),
                    Signal::Resume => control.resume(table),
                    Signal::Pause => {
                        control.pause(table);
                        pausing.push(control);
                    }
                }
            }
            Chore::Deadline(deadline) => guardian.send(&ToGuardian::Deadline(deadline)),
            Chore::Reconnect => redial.notify_waiters(),
            Chore::StartRelay(key, ancestors) => relay.elect(key, ancestors),
            Chore::Discard(job, site) => {
                let slots = slots.clone();
                tokio::task::spawn_blocking(move || {
                    slots.host.runners.dismiss(Some(job));
                    drop(site);
                });
            }
            Chore::Exit => must_exit = true,
        }
    }
    // A process that was forking while it was stopped shows only in a later reading.
    while !pausing.is_empty() {
        let table = ProcessTable::fresh();
        pausing.retain(|control| control.pause(&table));
    }
    must_exit
}

/// Ends only when the head refuses this worker. `redial` is also notified whenever a link ends.
async fn stay_connected(slots: Arc<Slots>, cluster: Cluster, redial: Arc<Notify>) -> Result<(), LinkError> {
    let mut has_complained = false;
    loop {
        let relay = slots.parent();
        match cluster.dial(relay.clone()).await {
            Ok(link) => {
                let through = relay.iter().flatten().next().map(|it| format!(" through the relay at {it}"));
                say(&format!("worker {} is connected{}", slots.host.name, through.unwrap_or_default()));
                has_complained = false;
                tokio::select! { () = listen(&slots, link, Some(&cluster.join_file)) => {}, () = redial.notified() => {} }
                slots.set_uplink(None).inspect(Sender::close);
                redial.notify_waiters();
                // Its slots get no tasks while it moves.
                if slots.parent() != relay && slots.parent().is_none_or(|next| next != cluster.via) {
                    continue;
                }
            }
            Err(error) if error.is_refusal() && relay.is_none() => return Err(error),
            Err(error) => {
                if !std::mem::replace(&mut has_complained, true) {
                    let whom = relay.iter().flatten().next().map(|it| format!("the relay at {it}: "));
                    say(&format!("{}{error}; trying again", whom.unwrap_or_default()));
                }
                slots.handle(Event::Unreachable);
            }
        }
        tokio::time::sleep(redial_pause()).await;
    }
}

async fn listen(slots: &Arc<Slots>, link: Link, join_file: Option<&std::path::Path>) {
    let (sender, mut receiver): (Sender<Up>, Receiver<Down>) = link.split();
    slots.set_uplink(Some(sender));
    let mut roll_call = crate::following::RollCall::new(join_file);
    while let Ok(Some(Down::Worker(message))) = roll_call.recv(|up| slots.send(up), &mut receiver).await {
        slots.handle(Event::Message(message));
    }
}
