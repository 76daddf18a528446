//! The scripts of an allocation: `TAG.job` for the batch system, which runs `TAG.sh` on each node.

use oarsman_model::site::{Access, Allocation};

use crate::folder::{self, Paths};
use crate::systems::{self, mebibytes};

/// One shell word that stands for exactly this text.
pub fn quote(text: &str) -> String {
    // `check_site` refuses NUL, the only thing that cannot be quoted.
    shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned()
}

pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Shows what would be submitted, with stand-ins for the paths that only the site knows.
pub fn preview(allocation: &Allocation) -> String {
    let access = &allocation.site.access;
    let default = if access.ssh.is_some() { folder::DEFAULT } else { "STATE" };
    let shared = access.folder.clone().unwrap_or_else(|| default.into());
    let program = access.program.clone().unwrap_or_else(|| format!("{shared}/oarsman-HASH"));
    let paths = Paths { private: format!("{shared}/HEAD"), shared, program };
    let place = access.ssh.as_deref().unwrap_or("this host");
    let submit = systems::of(allocation.site.via).submit(allocation);
    let files = files(allocation, &paths).map(|(name, text)| format!("\n# {name}\n{text}"));
    format!("# On {place}, in {}\n{submit}\n{}", paths.private, files.concat())
}

/// Writes the allocation's scripts into the private folder, and moves there.
pub fn writing(allocation: &Allocation, paths: &Paths) -> String {
    let files = files(allocation, paths).map(|(name, text)| {
        format!(" && printf %s {} >{name} && chmod 700 {name}", quote(&text), name = quote(&name))
    });
    format!("cd {}{}", quote(&paths.private), files.concat())
}

fn files(allocation: &Allocation, paths: &Paths) -> [(String, String); 2] {
    let Allocation { tag, site, .. } = allocation;
    let system = systems::of(site.via);
    let file = |ending| quote(&format!("{}/{tag}.{ending}", paths.private));
    let logging = format!("exec >>{} 2>&1", file("log"));
    let start = format!("{} {}", shell(&site.access), file("sh"));
    let launch = match allocation.nodes {
        1 => format!("exec {start}"),
        _ => system.on_each_node(allocation, &start),
    };
    let node = format!(
        "{logging}\ncd {} || exit\n{}{}",
        quote(&paths.shared),
        system.node_setup(allocation),
        launching(&site.access, &paths.program, &worker_arguments(allocation, paths))
    );
    [(format!("{tag}.job"), format!("#!/bin/sh\n{logging}\n{launch}\n")), (format!("{tag}.sh"), node)]
}

/// A prologue expects what a login has, such as `module`.
fn shell(access: &Access) -> &'static str {
    if access.prologue.is_some() { "/usr/bin/env bash -l" } else { "/bin/sh" }
}

/// Ends in `exec`, since a shell in between would die of the signal that asks a worker to leave.
fn launching(access: &Access, program: &str, arguments: &str) -> String {
    let prologue = access.prologue.as_ref().map_or_else(String::new, |lines| {
        format!(
            "{{ :\n{lines}\n}} </dev/null || {{ echo \"the prologue failed with status $?\" >&2; exit 1; }}\n"
        )
    });
    format!(
        "{prologue}exec {} {arguments}\n",
        join(access.wrapper.iter().map(String::as_str).chain([program]))
    )
}

/// Runs the program on the login host. The prologue and wrapper may suit only the nodes, so they are used
/// only if it does not run without them.
pub fn on_login_host(access: &Access, program: &str, arguments: &str) -> String {
    let (bare, dressed) = (quote(program), quote(&launching(access, program, arguments)));
    format!(
        "{bare} --version >/dev/null 2>&1 </dev/null && exec {bare} {arguments}\nexec {} -c {dressed}",
        shell(access)
    )
}

fn worker_arguments(allocation: &Allocation, paths: &Paths) -> String {
    let Allocation { tag, site, time, .. } = allocation;
    let mut line =
        format!("worker --join {} --allocation {} -j {}", quote(&paths.join_file()), quote(tag), site.cpus);
    if let Some(bytes) = site.memory {
        line += &format!(" --mem {}M", mebibytes(bytes));
    }
    if site.gpus > 0 {
        line += &format!(" --gpus {}", site.gpus);
    }
    for (name, amount) in &site.resources {
        line += &format!(" --resource {}", quote(&format!("{name}={amount}")));
    }
    let limit = match (time.as_secs(), &site.access.prologue) {
        (seconds, None) => seconds.to_string(),
        // The prologue's time counts against the allocation.
        (seconds, Some(_)) => format!("$(({seconds} - SECONDS))"),
    };
    format!("{line} --time-limit {limit}s --idle-timeout 5m")
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via;

    use super::*;
    use crate::systems::testing::allocation;

    #[test]
    fn a_preview_shows_the_workers_command() {
        let mut allocation = allocation(Via::Slurm, 1);
        allocation.site.access.wrapper = vec!["apptainer".into(), "exec".into(), "my image".into()];
        allocation.site.resources.insert("licence".into(), "0.5".parse().unwrap());
        assert_eq!(
            preview(&allocation).lines().last().unwrap(),
            "exec apptainer exec 'my image' STATE/oarsman-HASH worker --join STATE/HEAD/join.toml \
             --allocation oars-a-1 -j 4 --mem 8192M --gpus 2 --resource 'licence=0.5' --time-limit 5430s \
             --idle-timeout 5m"
        );
    }

    #[test]
    fn every_systems_scripts_are_valid_shell() {
        for via in [Via::Slurm, Via::Pbs, Via::Sge, Via::Lsf, Via::Htcondor, Via::Shell] {
            let mut allocation = allocation(via, if systems::of(via).spans_nodes() { 3 } else { 1 });
            allocation.site.access.prologue = Some("# only a comment".into());
            allocation.site.access.native = vec!["it's ( \"".into()];
            let system = systems::of(via);
            let script = [preview(&allocation), system.list("."), system.cancel(&["1".into()])].join("\n");
            let status = std::process::Command::new("sh").args(["-nc", &script]).status().unwrap();
            assert!(status.success(), "{script}");
        }
    }
}
