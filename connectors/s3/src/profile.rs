//! The profile that `AWS_PROFILE` names, in the files that AWS's own tools keep.

use std::{collections::HashMap, io::ErrorKind, path::PathBuf};

use object_store::aws::AmazonS3ConfigKey;
use tejo_core::{Error, Result};

/// The settings of a profile that Tejo uses.
const USED: [(&str, AmazonS3ConfigKey); 5] = [
    ("aws_access_key_id", AmazonS3ConfigKey::AccessKeyId),
    ("aws_secret_access_key", AmazonS3ConfigKey::SecretAccessKey),
    ("aws_session_token", AmazonS3ConfigKey::Token),
    ("region", AmazonS3ConfigKey::Region),
    ("endpoint_url", AmazonS3ConfigKey::Endpoint),
];

/// The settings in one section of a file. A setting with no value begins an indented group, which
/// is left out.
fn section<'a>(text: &'a str, title: &str) -> HashMap<String, &'a str> {
    let mut settings = HashMap::new();
    let mut is_inside = false;
    let mut is_in_group = false;
    for line in text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        if let Some((own, _)) = line
            .trim_start()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            is_inside = own.split_whitespace().eq(title.split_whitespace());
            is_in_group = false;
        } else if let Some((name, value)) = line.split_once('=').filter(|_| is_inside) {
            if is_in_group && line.starts_with(char::is_whitespace) {
                continue;
            }
            is_in_group = value.trim().is_empty();
            settings.insert(name.trim().to_ascii_lowercase(), value.trim());
        }
    }
    settings
}

/// A file that does not exist is empty.
fn read(variable: &str, name: &str) -> Result<String> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(name));
    let Some(path) = std::env::var_os(variable).map(PathBuf::from).or_else(usual) else {
        return Ok(String::new());
    };
    match std::fs::read_to_string(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.map_err(|cause| Error::usage(Error::file("read", &path, &cause))),
    }
}

fn settings(
    profile: &str,
    config: &str,
    credentials: &str,
) -> Result<Vec<(AmazonS3ConfigKey, String)>> {
    let mut all = section(config, &format!("profile {profile}"));
    if profile == "default" {
        all.extend(section(config, profile));
    }
    all.extend(section(credentials, profile));
    if all.is_empty() {
        return Err(Error::usage(format!(
            "AWS_PROFILE is `{profile}`, and ~/.aws has no such profile; correct the variable, \
             or unset it"
        )));
    }
    // The keys of a profile with a role are only the means to assume that role.
    if all.contains_key("role_arn") || !all.contains_key("aws_access_key_id") {
        return Err(Error::usage(format!(
            "the AWS profile `{profile}` has no keys of its own, and Tejo can use no other \
             kind; set the variables that `aws configure export-credentials --format env` \
             prints, or unset AWS_PROFILE"
        )));
    }
    Ok(USED
        .into_iter()
        .filter_map(|(name, key)| Some((key, (*all.get(name)?).to_owned())))
        .collect())
}

/// The keys of the profile with this name, and its region and endpoint if it has those.
pub(crate) fn load(profile: &str) -> Result<Vec<(AmazonS3ConfigKey, String)>> {
    settings(
        profile,
        &read("AWS_CONFIG_FILE", "config")?,
        &read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_read_from_both_files_and_one_without_keys_of_its_own_is_refused() {
        let config = "[profile lake]\r\ns3 =\r\n  region = inner\r\n# region = old\r\nregion = \
             eu-west-1\r\n[profile sso]\nsso_session = work\n[profile admin]\nrole_arn = arn\n";
        let credentials = "[lake]\naws_access_key_id=id\naws_secret_access_key = \
             a=b\n[admin]\naws_access_key_id = id\n";
        let values = |profile| {
            settings(profile, config, credentials)
                .map(|all| Vec::from_iter(all.into_iter().map(|(_, value)| value)))
        };
        assert_eq!(
            values("lake"),
            Ok(["id", "a=b", "eu-west-1"].map(String::from).into())
        );
        for (profile, says) in [
            ("sso", "no keys of its own"),
            ("admin", "no keys of its own"),
            ("x", "no such profile"),
        ] {
            assert!(
                values(profile).is_err_and(|refusal| refusal.to_string().contains(says)),
                "{profile}"
            );
        }
    }
}
