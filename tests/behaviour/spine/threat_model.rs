//! The threat model names tests that exist.

use std::{fs, path::Path};

#[test]
fn each_promise_names_tests_that_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = fs::read_to_string(root.join("docs/threat-model.md")).unwrap();
    for number in 1..=9 {
        let section =
            page.split("\n## ").find(|section| section.starts_with(&format!("P{number}:")));
        let (mut source, mut named) = (String::new(), 0);
        // A link to a file is followed by a list of the tests in it.
        for line in section.unwrap_or_else(|| panic!("P{number} has no section")).lines() {
            if let Some(test) = line.strip_prefix("- `").and_then(|rest| rest.strip_suffix('`')) {
                let declared =
                    ["#[test] fn", "#[tokio::test] async fn", "\"multi_thread\")] async fn"]
                        .map(|start| format!("{start} {test}("));
                assert!(
                    declared.iter().any(|each| source.contains(each)),
                    "P{number}: no test {test}"
                );
                named += 1;
            } else if let Some((file, _)) =
                line.split_once("](../").and_then(|(_, rest)| rest.split_once(')'))
            {
                let text = fs::read_to_string(root.join(file)).expect(file);
                source = text.split_whitespace().collect::<Vec<_>>().join(" ");
            }
        }
        assert!(named > 0, "P{number} names no test");
    }
}
