//! Reads one profile of a file in the format of AWS's `credentials` or `config`.
//!
//! Invariant: no message holds anything that the file contains.

use std::collections::BTreeMap;

use writgate_core::{code::Code, text::visible, value::Failure};

use super::Keys;
use crate::config::AwsConfig;

const DEFAULT: &str = "default";

pub(crate) enum Profile {
    Keys(Keys),
    Role(Role),
}

/// A role that is assumed with a web identity's token.
pub(crate) struct Role {
    pub(super) arn: String,
    pub(super) session_name: String,
    pub(crate) token_file: String,
}

type Settings<'a> = BTreeMap<String, &'a str>;

impl Profile {
    pub(crate) fn parse(text: &str, config: &AwsConfig) -> Result<Self, Failure> {
        Self::choose(text, config.profile.as_deref()).map_err(|why| {
            let message = format!("the credential `{}` {why}", config.credential.as_str());
            Failure::new(Code::CredentialInvalid, message)
        })
    }

    fn choose(text: &str, wanted: Option<&str>) -> Result<Self, String> {
        let profiles = profiles(text)?;
        let name = wanted.unwrap_or(DEFAULT);
        let settings = profiles.get(name).ok_or_else(|| {
            format!("has no profile `{}`; name one of its profiles as `profile`", visible(name))
        })?;
        let get = |key: &str| settings.get(key).copied().filter(|value| !value.is_empty());
        let keys = get("aws_access_key_id").zip(get("aws_secret_access_key"));
        match (get("role_arn"), get("web_identity_token_file"), keys) {
            (Some(arn), Some(token_file), _) => Ok(Self::Role(Role {
                arn: arn.into(),
                session_name: get("role_session_name").unwrap_or("writgate").into(),
                token_file: token_file.into(),
            })),
            // Keys beside it are not used in its place: they may have more rights than the role.
            (Some(_), None, _) => Err(
                "has a `role_arn` without a `web_identity_token_file`; Writgate assumes a role \
                     in no other way"
                    .into(),
            ),
            (None, _, Some((id, secret))) => {
                let token = get("aws_session_token").or(get("aws_security_token"));
                Keys::new(id, secret, token).map(Self::Keys).ok_or_else(|| {
                    "has a key with a space or an invisible character in it; copy it again".into()
                })
            }
            (None, _, None) => {
                Err("needs `aws_access_key_id` and `aws_secret_access_key`, or `role_arn` and \
                     `web_identity_token_file`"
                    .into())
            }
        }
    }
}

/// Keys above the first heading belong to the default profile.
fn profiles(text: &str) -> Result<BTreeMap<&str, Settings<'_>>, String> {
    let (mut profiles, mut name) = (BTreeMap::<_, Settings>::new(), DEFAULT);
    for line in text.split(['\r', '\n']).map(without_comment).filter(|line| !line.is_empty()) {
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            name = heading.trim().strip_prefix("profile ").unwrap_or(heading).trim();
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let value = value.trim().trim_matches(['"', '\'']);
            profiles.entry(name).or_default().insert(key.trim().to_ascii_lowercase(), value);
        } else {
            // It may be the rest of a key that an editor has wrapped.
            return Err("is not like AWS's credentials file, whose lines are `[PROFILE]` or \
                        `KEY = VALUE`"
                .into());
        }
    }
    Ok(profiles)
}

fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices(['#', ';']).map(|(at, _)| &line[..at]);
    marks.find(|before| before.is_empty() || before.ends_with([' ', '\t'])).unwrap_or(line).trim()
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn read(text: &str, wanted: Option<&str>) -> String {
        let text = text.replace("KEYS", "aws_access_key_id=id\naws_secret_access_key=s/+");
        match Profile::choose(&text, wanted) {
            Ok(Profile::Keys(Keys { id, secret, session_token })) => {
                let all = [id, secret].into_iter().chain(session_token);
                Vec::from_iter(all.map(|it| it.expose_secret().to_owned())).join(" ")
            }
            Ok(Profile::Role(it)) => format!("{} {} {}", it.arn, it.session_name, it.token_file),
            Err(why) => why,
        }
    }

    #[test]
    fn a_profile_is_read_in_the_forms_in_which_people_save_it() {
        let other = "aws_access_key_id = a\naws_secret_access_key = b";
        for (text, wanted, expected) in [
            ("KEYS", None, "id s/+"),
            ("# ours\r[default]\raws_access_key_id=id\raws_secret_access_key=s\r", None, "id s"),
            ("[123_Admin]\nKEYS\naws_session_token=t==", Some("123_Admin"), "id s/+ t=="),
            ("[default]\nKEYS\naws_session_token =\ns3 =\n  max_bandwidth = 1", None, "id s/+"),
            (&format!("[a]\n{other}\n[default]\nKEYS"), None, "id s/+"),
            (&format!("[default]\n{other}\n[ profile  ci ] ; ours\nKEYS"), Some("ci"), "id s/+"),
            (
                "# old\r\n[default]\r\n\r\n  AWS_ACCESS_KEY_ID = \"id\" # new\r\n;x\r\naws_secret_access_key:\ts#1 \r\n",
                None,
                "id s#1",
            ),
            (
                "KEYS\nrole_arn = arn:aws:iam::1:role/a\nweb_identity_token_file = /run/my token",
                None,
                "arn:aws:iam::1:role/a writgate /run/my token",
            ),
        ] {
            assert_eq!(read(text, wanted), expected, "{text}");
        }
    }

    #[test]
    fn no_other_identity_stands_in_for_the_one_that_was_meant() {
        for (text, wanted, expected) in [
            ("[default]\nKEYS", Some("ci"), "has no profile `ci`"),
            ("[admin]\nKEYS", None, "has no profile `default`"),
            ("KEYS\nrole_arn = a\nsource_profile = default", None, "has a `role_arn` without"),
            ("credential_process = /bin/login", None, "needs `aws_access_key_id`"),
            ("KEYS\nwrapped", None, "is not like AWS's"),
            ("KEYS\u{200b}", None, "has a key with a space or an invisible"),
        ] {
            assert!(read(text, wanted).starts_with(expected), "{text}");
        }
    }
}
