//! What can be refused about a site without asking it.

use oarsman_model::site::Site;

use crate::systems;

pub fn check_site(site: &Site) -> Result<(), String> {
    let (access, system) = (&site.access, systems::of(site.via));
    if site.cpus == 0 || site.max_nodes == 0 || site.max_time.as_secs() == 0 {
        return Err("an allocation needs at least one node, one CPU and one second".into());
    }
    if site.max_nodes > 1 && !system.spans_nodes() {
        return Err(
            "only Slurm, PBS and LSF give allocations of several nodes; allow more jobs instead".into()
        );
    }
    match &access.ssh {
        Some(host) if host.is_empty() || host.starts_with('-') || host.contains(char::is_whitespace) => {
            return Err(format!("`{host}` is not a host; write HOST or USER@HOST, as for ssh"));
        }
        None if access.tunnel => return Err("a tunnel goes through a login host; name one with --ssh".into()),
        _ => {}
    }
    let paths = || access.folder.iter().chain(&access.program);
    if let Some(path) = paths().find(|path| path.is_empty() || path.contains(char::is_control)) {
        return Err(format!("{path:?} is not a usable path"));
    }
    let lists = [&access.ssh_client, &access.wrapper, &access.native].into_iter().flatten();
    let mut texts = lists.chain(&access.ssh).chain(&access.prologue).chain(&access.parallel_environment);
    if let Some(text) = texts.find(|text| text.contains('\0')) {
        return Err(format!("{text:?} holds a NUL character"));
    }
    let name = |option: &str| option.split('=').next().unwrap_or_default().trim().to_owned();
    if let Some(option) = access.native.iter().find(|it| system.reserved().contains(&name(it).as_str())) {
        return Err(format!("with `{option}`, oarsman would lose track of its batch jobs; leave it out"));
    }
    system.check(site)
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via;

    use super::*;
    use crate::systems::testing::allocation;

    #[test]
    fn what_cannot_work_is_refused() {
        let refusal = |via, change: fn(&mut Site)| {
            let mut site = Site { gpus: 0, ..allocation(via, 1).site };
            assert_eq!(check_site(&site), Ok(()));
            change(&mut site);
            check_site(&site).unwrap_err()
        };
        assert!(refusal(Via::Sge, |site| site.max_nodes = 2).contains("several nodes"));
        assert!(refusal(Via::Sge, |site| site.gpus = 1).contains("-l gpu"));
        assert!(refusal(Via::Shell, |site| site.access.ssh = Some("-v".into())).contains("not a host"));
        assert!(refusal(Via::Shell, |site| site.access.native = vec!["-q".into()]).contains("no options"));
        assert!(refusal(Via::Lsf, |site| site.access.tunnel = true).contains("--ssh"));
        assert!(refusal(Via::Pbs, |site| site.access.folder = Some("a\nb".into())).contains("path"));
        assert!(
            refusal(Via::Slurm, |site| site.access.native = vec!["--job-name=x".into()]).contains("track")
        );
    }
}
