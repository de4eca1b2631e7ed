//! How Tejo reaches S3, for a cluster's store and for tables.

mod profile;

use std::{sync::Once, time::Duration};

use object_store::{
    BackoffConfig, Certificate, ClientOptions, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
};
use tejo_core::{Error, Result};

/// No request should carry more, so that one timeout suits all.
pub const PIECE: usize = 8 << 20;
const TIMEOUT: Duration = Duration::from_secs(15);

/// What to do when S3 refuses access.
pub const REFUSED: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may read, write, list and \
     delete there";

fn has_login(builder: &AmazonS3Builder) -> bool {
    let keys = [
        AmazonS3ConfigKey::AccessKeyId,
        AmazonS3ConfigKey::WebIdentityTokenFile,
    ];
    keys.iter()
        .any(|key| builder.get_config_value(key).is_some())
}

/// The settings in `AWS_*` variables. If those have no credentials, the profile that `AWS_PROFILE`
/// names fills in what they lack.
fn from_environment() -> Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::from_env();
    let Some(name) = std::env::var("AWS_PROFILE")
        .ok()
        .filter(|name| !name.is_empty())
    else {
        return Ok(builder);
    };
    if has_login(&builder) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!(
                "AWS_PROFILE is not used, because other AWS_* variables give credentials"
            )
        });
        return Ok(builder);
    }
    for (key, value) in profile::load(&name)? {
        if builder.get_config_value(&key).is_none() {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

/// A client for one bucket, with the values of the options `endpoint`, `region` and `ca`. The rest
/// is from the environment.
///
/// It gives up on a request after a few seconds, and leaves a longer absence to its caller.
pub fn open(bucket: &str, [endpoint, region, authority]: [Option<&str>; 3]) -> Result<AmazonS3> {
    if bucket.contains('@') || endpoint.is_some_and(|endpoint| endpoint.contains('@')) {
        return Err(Error::usage(
            "its URL takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ));
    }
    // It fails only if the program has chosen another provider already.
    #[allow(deprecated, reason = "the other provider needs a much longer build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let unusable = |cause| Error::usage(format!("it cannot be used: {cause}"));
    let mut builder = from_environment()?.with_bucket_name(bucket);
    if let Some(region) = region {
        builder = builder.with_region(region);
    }
    // The client prefers the endpoint for S3 alone, which `AWS_ENDPOINT_URL_S3` sets, to the
    // general one.
    if let Some(endpoint) = endpoint {
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }
    let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
        .iter()
        .find_map(|key| builder.get_config_value(key));
    // Only on Amazon's own S3 is it worth asking the machine for its role.
    if !has_login(&builder)
        && endpoint
            .as_ref()
            .is_some_and(|endpoint| !endpoint.contains(".amazonaws.com"))
    {
        return Err(Error::usage(
            "it needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ));
    }
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    let mut client = ClientOptions::new()
        .with_timeout(TIMEOUT)
        .with_connect_timeout(Duration::from_secs(2))
        .with_allow_http(is_plain);
    if let Some(file) = authority {
        let bundle =
            std::fs::read(file).map_err(|cause| Error::file("read", file.as_ref(), &cause))?;
        let certificates = Certificate::from_pem_bundle(&bundle).map_err(unusable)?;
        client = certificates.into_iter().fold(
            client.with_no_system_certificates(true),
            ClientOptions::with_root_certificate,
        );
    }
    let backoff = BackoffConfig {
        max_backoff: Duration::from_secs(1),
        ..BackoffConfig::default()
    };
    let retry = RetryConfig {
        backoff,
        max_retries: 20,
        retry_timeout: Duration::from_secs(4),
    };
    builder
        .with_client_options(client)
        .with_retry(retry)
        .build()
        .map_err(unusable)
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
