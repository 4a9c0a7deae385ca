//! Turns `--setting KEY=VALUE` into the values that the handler's manifest declares.

use toml::{Table, Value};
use writgate_core::{text::excerpt, value::Fields};
use writgate_problem::{CommandCode, Problem};
use writgate_schema::manifest::{Manifest, SettingType};

/// The action's `settings`, or `None` where none is given or needed.
pub(super) fn typed(
    given: &[String],
    manifest: &Manifest,
) -> Result<Option<toml_edit::Value>, Problem> {
    let mut settings = Table::new();
    for each in given {
        let (name, value) = parse(each, manifest)?;
        if !merge(&mut settings, &name, value) {
            return Err(bad(format!("the setting `{name}` is given twice")).help("give it once"));
        }
    }
    let fields: Fields = settings.clone().try_into().map_err(bad)?;
    let errors = manifest.check_settings(&fields).err().unwrap_or_default();
    Problem::all(errors.into_iter().map(|error| match manifest.settings.get(&error.setting) {
        Some(setting) => {
            let example = example(&error.setting, setting.kind);
            bad(error.message).help(format!("give it like `--setting {example}`"))
        }
        None => bad(error.message),
    }))?;
    let written = (!settings.is_empty()).then(|| Value::Table(settings).to_string());
    written.map(|text| text.parse().map_err(bad)).transpose()
}

fn bad(message: impl std::fmt::Display) -> Problem {
    Problem::bad_input(CommandCode::BadSetting, message)
}

fn example(name: &str, kind: SettingType) -> String {
    match kind {
        SettingType::Text => format!("{name}=TEXT"),
        SettingType::Integer => format!("{name}=NUMBER"),
        SettingType::Flag => format!("{name}=true"),
        SettingType::List => format!("{name}=ONE,ANOTHER"),
        SettingType::Map => format!("{name}.NAME=ONE,ANOTHER"),
    }
}

/// What does not fit its setting stays a text, so that the manifest's own check says what is wrong.
fn parse(given: &str, manifest: &Manifest) -> Result<(String, Value), Problem> {
    let quoted = excerpt(given, 80);
    let Some((key, text)) = given.split_once('=') else {
        return Err(
            bad(format!("`{quoted}` has no value")).help("write it like `--setting currency=usd`")
        );
    };
    let (key, is_exact) = key.strip_suffix(':').map_or((key, false), |key| (key, true));
    let (name, entry) =
        key.split_once('.').map_or((key, None), |(name, entry)| (name, Some(entry)));
    let is_meant = |known: &&String| known.replace('-', "_") == name.trim().replace('-', "_");
    let name = manifest.settings.keys().find(is_meant).map_or(name, String::as_str);
    let kind = manifest.settings.get(name).map(|setting| setting.kind);
    let trimmed = text.trim();
    let exact = || serde_json::from_str(trimmed).ok().or_else(|| trimmed.parse::<Value>().ok());
    let unreadable = || {
        bad(format!("the value in `{quoted}` is neither JSON nor TOML"))
            .help(r#"quote it for the shell, like --setting 'zones:=["example.com"]'"#)
    };
    let value = match kind {
        _ if is_exact => exact().ok_or_else(unreadable)?,
        Some(SettingType::List | SettingType::Map) if trimmed.starts_with(['[', '{']) => {
            exact().ok_or_else(unreadable)?
        }
        Some(SettingType::Map) if entry.is_none() => text.into(),
        Some(SettingType::List | SettingType::Map) => text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect::<Vec<_>>()
            .into(),
        Some(SettingType::Integer) => trimmed.parse().map_or_else(|_| text.into(), Value::Integer),
        Some(SettingType::Flag) => {
            trimmed.to_lowercase().parse().map_or_else(|_| text.into(), Value::Boolean)
        }
        Some(SettingType::Text) | None => text.into(),
    };
    let value = match entry {
        Some(entry) => Table::from_iter([(entry.to_owned(), value)]).into(),
        None => value,
    };
    Ok((name.into(), value))
}

/// Lists and tables add up. `false` where the name has a value already that cannot be added to.
fn merge(into: &mut Table, name: &str, value: Value) -> bool {
    match (into.get_mut(name), value) {
        (None, value) => into.insert(name.into(), value).is_none(),
        (Some(Value::Array(items)), Value::Array(more)) => {
            items.extend(more);
            true
        }
        (Some(Value::Table(entries)), Value::Table(more)) => {
            more.into_iter().all(|(name, value)| merge(entries, &name, value))
        }
        _ => false,
    }
}
