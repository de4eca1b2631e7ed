//! Reads the profile that `AWS_PROFILE` names, from the two files that AWS's own tools keep.
//!
//! Only a profile with keys of its own can be used. One that assumes a role or uses single sign-on
//! is refused, so that Tejo never acts as an identity other than the one that was meant.

use std::{collections::HashMap, io::ErrorKind, path::PathBuf};

use object_store::aws::AmazonS3ConfigKey;
use tejo_core::{Error, Result};

/// The settings of a profile that Tejo uses, each with the client's key for it.
const SUPPORTED_SETTINGS: [(&str, AmazonS3ConfigKey); 5] = [
    ("aws_access_key_id", AmazonS3ConfigKey::AccessKeyId),
    ("aws_secret_access_key", AmazonS3ConfigKey::SecretAccessKey),
    ("aws_session_token", AmazonS3ConfigKey::Token),
    ("region", AmazonS3ConfigKey::Region),
    ("endpoint_url", AmazonS3ConfigKey::Endpoint),
];

/// Returns the keys of the profile with this name, and its region and endpoint if it has those.
pub(crate) fn load(profile: &str) -> Result<Vec<(AmazonS3ConfigKey, String)>> {
    let config = read_aws_file("AWS_CONFIG_FILE", "config")?;
    let credentials = read_aws_file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
    parse_profile(profile, &config, &credentials)
}

/// Reads the file that an environment variable names, or else `~/.aws/DEFAULT_NAME`. A file that
/// does not exist counts as empty.
fn read_aws_file(variable: &str, default_name: &str) -> Result<String> {
    let path = if let Some(path) = std::env::var_os(variable) {
        PathBuf::from(path)
    } else if let Some(home) = std::env::home_dir() {
        home.join(".aws").join(default_name)
    } else {
        return Ok(String::new());
    };

    match std::fs::read_to_string(&path) {
        Ok(text) => Ok(text),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(cause) => Err(Error::usage(Error::file("read", &path, &cause)).with_source(cause)),
    }
}

/// Merges a profile's sections in the text of both files. The credentials file has the last word.
fn parse_profile(
    profile: &str,
    config: &str,
    credentials: &str,
) -> Result<Vec<(AmazonS3ConfigKey, String)>> {
    let mut settings = parse_section(config, &format!("profile {profile}"));
    if profile == "default" {
        settings.extend(parse_section(config, profile));
    }
    settings.extend(parse_section(credentials, profile));

    if settings.is_empty() {
        return Err(Error::usage(format!(
            "AWS_PROFILE is `{profile}`, and ~/.aws has no such profile; correct the variable, \
             or unset it"
        )));
    }
    // The keys of a profile with a role are only the means to assume that role.
    if settings.contains_key("role_arn") || !settings.contains_key("aws_access_key_id") {
        return Err(Error::usage(format!(
            "the AWS profile `{profile}` has no keys of its own, and Tejo can use no other \
             kind; set the variables that `aws configure export-credentials --format env` \
             prints, or unset AWS_PROFILE"
        )));
    }

    let mut supported = Vec::new();
    for (name, key) in SUPPORTED_SETTINGS {
        if let Some(&value) = settings.get(name) {
            supported.push((key, value.to_owned()));
        }
    }
    Ok(supported)
}

/// Returns the settings in one section of a file, by their names in lower case.
///
/// A setting with no value begins an indented group, which is left out. That is AWS's addition to
/// the INI format.
fn parse_section<'a>(text: &'a str, title: &str) -> HashMap<String, &'a str> {
    let mut settings = HashMap::new();
    let mut is_in_section = false;
    let mut is_in_group = false;
    for line in text.lines() {
        let is_comment = line.trim_start().starts_with(['#', ';']);
        if is_comment {
            continue;
        }

        if let Some(found) = section_title(line) {
            is_in_section = found.split_whitespace().eq(title.split_whitespace());
            is_in_group = false;
        } else if is_in_section && let Some((name, value)) = line.split_once('=') {
            if is_in_group && line.starts_with(char::is_whitespace) {
                continue;
            }
            is_in_group = value.trim().is_empty();
            settings.insert(name.trim().to_ascii_lowercase(), value.trim());
        }
    }
    settings
}

/// Returns the text between the brackets, if the line begins a section.
fn section_title(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('[')?;
    let (title, _) = rest.split_once(']')?;
    Some(title)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = concat!(
        "[profile lake]\r\n",
        "s3 =\r\n",
        "  region = inner\r\n",
        "# region = old\r\n",
        "region = eu-west-1\r\n",
        "[profile sso]\n",
        "sso_session = work\n",
        "[profile admin]\n",
        "role_arn = arn\n",
    );

    const CREDENTIALS: &str = concat!(
        "[lake]\n",
        "aws_access_key_id=id\n",
        "aws_secret_access_key = a=b\n",
        "[admin]\n",
        "aws_access_key_id = id\n",
    );

    #[test]
    fn a_profile_is_read_from_both_files() {
        let settings = parse_profile("lake", CONFIG, CREDENTIALS).unwrap();
        let values: Vec<_> = settings.into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["id", "a=b", "eu-west-1"]);
    }

    #[test]
    fn a_profile_without_keys_of_its_own_is_refused() {
        for (profile, expected) in [
            ("sso", "no keys of its own"),
            ("admin", "no keys of its own"),
            ("x", "no such profile"),
        ] {
            let error = parse_profile(profile, CONFIG, CREDENTIALS).unwrap_err();
            assert!(error.to_string().contains(expected), "{profile}: {error}");
        }
    }
}
