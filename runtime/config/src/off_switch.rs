//! Finds `enabled = false` in a config that cannot be loaded.
//!
//! Invariant (P5): someone who writes it in a hurry, in the wrong place or spelling, still stops writes.

use std::{collections::BTreeSet, fs, path::Path};

use super::{Config, Source};

/// The lines of a config that read like `enabled = false`, each with the table that it stands in.
pub struct OffLines(BTreeSet<(String, String)>);

impl Config {
    pub fn off_lines(&self) -> OffLines {
        OffLines::of(&self.source)
    }
}

impl OffLines {
    fn of(source: &Source) -> Self {
        let lines = source.lines_by_table().filter(|(_, line)| reads_as_off(line));
        Self(lines.map(|(table, line)| (table.into(), line.into())).collect())
    }

    /// Whether the file has a further one now. Those that were loaded have had their effect, or
    /// mean something else, as in a handler's settings or in SQL.
    pub fn have_grown_in(&self, path: &Path) -> bool {
        fs::read(path)
            .is_ok_and(|saved| !Self::of(&Source::of_bytes(path, &saved)).0.is_subset(&self.0))
    }
}

/// It may stand anywhere in the line, since `>>` appends to a last line that has no line end.
fn reads_as_off(line: &str) -> bool {
    let mut line = line.split('#').next().unwrap_or_default().to_lowercase();
    line.retain(|char| char.is_alphanumeric() || matches!(char, '=' | ':'));
    line.split("enabled").skip(1).any(|rest| {
        let value = rest.strip_prefix(['=', ':']).unwrap_or_default().trim_start_matches('=');
        ["f", "0", "no", "off"].iter().any(|off| value.starts_with(off))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_found_as_people_type_it_and_not_where_it_says_on() {
        let off = [
            "window = \"1h\"enabled = false",
            "enabled = false;",
            "enabled\u{a0}=\u{a0}False",
            "Enabled: “false”",
            "enabled == off",
            "enabled = 0",
            "writes_enabled = no # for now",
        ];
        let on = ["enabled = true", "enabled = 1", "a = 1 # enabled = false", "p = \"/enabled\""];
        assert_eq!(off.map(reads_as_off), [true; 7]);
        assert_eq!(on.map(reads_as_off), [false; 4]);
    }
}
