//! A plain Linux host. An allocation is a detached process, noted in `TAG.pid`.

use oarsman_model::site::{Allocation, BatchState, Listed, Site};

use super::{Phrases, System, is_number, rows};
use crate::host::Answer;
use crate::script::{join, quote};

/// Prints a live process's id as `PID-START`, since its number alone may be used again.
const IDENTIFY: &str = r#"identify() {
    sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk -v pid="$1" '$1 != "Z" { print pid "-" $20 }'
}"#;
const HEADER: &str = "ID TAG";

pub struct Shell;

impl System for Shell {
    fn commands(&self) -> &'static [&'static str] {
        &["setsid", "sed", "awk"]
    }

    fn reserved(&self) -> &'static [&'static str] {
        &[]
    }

    fn check(&self, site: &Site) -> Result<(), String> {
        match site.access.native.first() {
            Some(option) => Err(format!("a plain host takes no options such as `{option}`")),
            None => Ok(()),
        }
    }

    fn submit(&self, allocation: &Allocation) -> String {
        // The process notes itself before it becomes the worker, and closes the pipe once it is detached.
        let tag = quote(&allocation.tag);
        let start = format!(
            "{IDENTIFY}\nidentify $$ >{tag}.pid && cat {tag}.pid && exec /bin/sh {tag}.job >/dev/null"
        );
        format!("id=$(setsid /bin/sh -c {} </dev/null &)\necho \"$id\"", quote(&start))
    }

    fn id<'a>(&self, line: &'a str) -> Option<&'a str> {
        line.split_once('-').is_some_and(|(pid, start)| is_number(pid) && is_number(start)).then_some(line)
    }

    fn phrases(&self) -> Phrases {
        Phrases::default()
    }

    fn list(&self, folder: &str) -> String {
        format!(
            r#"{IDENTIFY}
[ -n "$(identify $$)" ] || exit
echo {HEADER}
for file in {folder}/*.pid; do
    [ -s "$file" ] || continue
    read -r id <"$file" || exit
    if [ "$(identify "${{id%-*}}")" = "$id" ]; then echo "$id ${{file##*/}}"; fi
done"#
        )
    }

    fn jobs(&self, answer: &Answer) -> Option<Vec<Listed>> {
        let jobs = rows(answer, HEADER)?.map(|row| {
            let (id, tag) = row.strip_suffix(".pid")?.split_once(' ')?;
            Some(Listed { tag: tag.into(), id: id.into(), state: BatchState::Running })
        });
        jobs.collect()
    }

    fn cancel(&self, ids: &[String]) -> String {
        format!(
            r#"{IDENTIFY}
for id in {}; do [ "$(identify "${{id%-*}}")" = "$id" ] && kill "${{id%-*}}"; done"#,
            join(ids)
        )
    }
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via::Shell;

    use crate::systems::testing::*;

    #[test]
    fn reads_processes() {
        assert_eq!(verdict(Shell, said("12-345\n")), "12-345");
        assert_eq!(queue(Shell, said("ID TAG\n12-345 oars-a-1.pid\n")), ["12-345 oars-a-1 runs"]);
    }
}
