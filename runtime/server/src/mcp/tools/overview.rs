//! Says in a few lines what kinds of action there are, so that a model knows what to search for.

use std::collections::BTreeMap;

use writgate_api::agents::Action;

/// Names make up to one token for every two bytes, and the whole list must stay under 4,000 tokens.
const MAX_BYTES: usize = 3500;
const SEPARATOR: &str = ", ";

/// Actions whose names have the same first `depth` parts.
struct Group<'a> {
    start: &'a str,
    depth: usize,
    names: Vec<&'a str>,
}

/// As many whole names as fit. The others are counted under their beginnings, like `gitea.issue.* (12)`.
pub(super) fn of(actions: &[Action]) -> String {
    let names = actions.iter().map(|action| action.name).collect();
    let (mut open, mut settled) = (Group { start: "", depth: 0, names }.split(), Vec::new());
    let mut bytes = size(&open);
    // The small groups first, so that one large import does not hide an operator's few own actions.
    while let Some(smallest) = (0..open.len()).min_by_key(|place| open[*place].names.len()) {
        let group = open.swap_remove(smallest);
        let parts = group.split();
        let grown = bytes + size(&parts) - size(std::slice::from_ref(&group));
        if group.names.len() > 1 && grown <= MAX_BYTES {
            bytes = grown;
            open.extend(parts);
        } else {
            settled.push(group);
        }
    }
    settled.sort_by_key(|group| group.start);
    let (mut listed, mut bytes, mut left_out) = (Vec::new(), 0, 0);
    for group in settled {
        let text = group.text();
        bytes += text.len() + SEPARATOR.len();
        if bytes <= MAX_BYTES { listed.push(text) } else { left_out += group.names.len() }
    }
    listed.extend((left_out > 0).then(|| format!("and {left_out} more")));
    listed.join(SEPARATOR)
}

fn size(groups: &[Group]) -> usize {
    groups.iter().map(|group| group.text().len() + SEPARATOR.len()).sum()
}

impl Group<'_> {
    fn split(&self) -> Vec<Self> {
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &name in &self.names {
            let dot = name.match_indices('.').nth(self.depth);
            parts.entry(dot.map_or(name, |(dot, _)| &name[..=dot])).or_default().push(name);
        }
        parts
            .into_iter()
            .map(|(start, names)| Self { start, depth: self.depth + 1, names })
            .collect()
    }

    fn text(&self) -> String {
        match self.names[..] {
            [only] => only.into(),
            _ => format!("{}* ({})", self.start, self.names.len()),
        }
    }
}
