//! Finds the species that an unknown name may have meant.

use std::sync::Arc;

use super::species::{Element, Species, element};
use crate::error::quoted;

const MOST_SUGGESTIONS: usize = 5;
const LONGEST_NAME: usize = 40;

/// The likeliest few, quoted.
pub(super) fn similar(all: &[Arc<Species>], name: &str) -> Vec<String> {
    if name.len() > LONGEST_NAME {
        return Vec::new();
    }
    let wanted = name.to_ascii_lowercase();
    // A zero for the letter O, and a phase that gases do not carry.
    let repaired = wanted.trim_end_matches("(g)").replace('0', "o");
    let (formula, wanted_stem) = (formula_of(stem(name)), stem(&wanted));
    let most_edits = 1 + usize::from(wanted.len() > 5);
    let distance = |species: &Species| {
        let known = species.name.to_ascii_lowercase();
        let trivial_name = known.split_once(',').map(|(_, trivial)| trivial);
        let is_named =
            |trivial: &str| trivial == wanted || (trivial.len() > 5 && wanted.starts_with(trivial));
        if known == wanted || known == repaired {
            Some(0)
        } else if stem(&known) == wanted_stem
            || trivial_name.is_some_and(is_named)
            || formula.as_ref() == Some(&species.formula)
        {
            Some(1)
        } else if known.len().abs_diff(wanted.len()) <= most_edits {
            let edits = strsim::osa_distance(&known, &wanted);
            (edits <= most_edits).then_some(1 + edits)
        } else {
            None
        }
    };
    let mut ranked: Vec<_> = all.iter().filter_map(|it| Some((distance(it)?, &it.name))).collect();
    ranked.sort_by_cached_key(|&(distance, known)| {
        (distance, (-1e6 * strsim::jaro_winkler(&known.to_ascii_lowercase(), &wanted)) as i64)
    });
    let best = ranked.iter().take_while(|(distance, _)| *distance == ranked[0].0);
    best.take(MOST_SUGGESTIONS).map(|(_, known)| quoted(known)).collect()
}

/// Without a trivial name or a phase.
fn stem(name: &str) -> &str {
    let name = name.split(',').next().unwrap_or(name);
    name.rsplit_once('(')
        .filter(|(before, _)| name.ends_with(')') && !before.is_empty())
        .map_or(name, |it| it.0)
}

/// Of a name such as `H3N` or `ClH`, which the data spell otherwise.
fn formula_of(mut rest: &str) -> Option<Vec<(Element, f64)>> {
    let mut counts = Vec::new();
    while !rest.is_empty() {
        let letters = 1 + usize::from(rest.as_bytes().get(1).is_some_and(u8::is_ascii_lowercase));
        let (symbol, after) = rest.split_at_checked(letters)?;
        let (digits, after) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        counts.push((element(symbol)?, digits.parse().unwrap_or(1.0)));
        rest = after;
    }
    Species::new("", true, &counts).ok().map(|species| species.formula)
}
