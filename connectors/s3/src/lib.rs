//! The S3 client that a cluster's store and Tejo's tables share.
//!
//! A setting comes from the first of these that has it: the options of the URL, the `AWS_*`
//! variables, and the profile that `AWS_PROFILE` names. Credentials never come from the URL,
//! because URLs are stored and shown.

mod profile;

use std::{sync::Once, time::Duration};

use object_store::{
    BackoffConfig, Certificate, ClientOptions, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
};
use tejo_core::{Error, Result};

/// The size in bytes of one part of a large object. No request should carry more, so that one
/// timeout suits all.
pub const PART_SIZE: usize = 8 << 20;

/// The remedy to add to a message when S3 refuses access.
pub const ACCESS_DENIED_REMEDY: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may \
     read, write, list and delete there";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A failed request is not repeated once this long has passed since its first attempt.
const RETRY_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_RETRIES: usize = 20;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Makes a client for one bucket, given the values of the URL's options `endpoint`, `region` and
/// `ca`. All other settings come from the environment.
///
/// The client gives up on a request after a few seconds, and leaves a longer outage to its caller.
/// An error here does not name the URL, so the caller should add that with [`Error::at`].
pub fn open(bucket: &str, [endpoint, region, authority]: [Option<&str>; 3]) -> Result<AmazonS3> {
    if bucket.contains('@') || endpoint.is_some_and(|endpoint| endpoint.contains('@')) {
        return Err(Error::usage(
            "an S3 URL takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ));
    }

    // This fails only if the program has installed a provider already.
    #[allow(deprecated, reason = "the other provider needs a much longer build")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let mut builder = builder_from_environment()?.with_bucket_name(bucket);
    if let Some(region) = region {
        builder = builder.with_region(region);
    }
    if let Some(endpoint) = endpoint {
        // Setting the general endpoint would not override `AWS_ENDPOINT_URL_S3`.
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }

    // Only on Amazon's own S3 is it worth asking the machine for its role.
    let endpoint = effective_endpoint(&builder);
    let endpoint = endpoint.as_deref();
    let is_amazon = endpoint.is_none_or(|endpoint| endpoint.contains(".amazonaws.com"));
    if !is_amazon && !has_credentials(&builder) {
        return Err(Error::usage(
            "the S3 endpoint needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ));
    }

    builder
        .with_client_options(client_options(endpoint, authority)?)
        .with_retry(retry_config())
        .build()
        .map_err(unusable_settings)
}

/// Returns the message of an error's innermost source, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Reads the `AWS_*` variables. If those give no credentials, the profile that `AWS_PROFILE` names
/// fills in the settings that they lack.
fn builder_from_environment() -> Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::from_env();
    let profile_name = std::env::var("AWS_PROFILE").unwrap_or_default();
    if profile_name.is_empty() {
        return Ok(builder);
    }

    if has_credentials(&builder) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!(
                "AWS_PROFILE is not used, because other AWS_* variables give credentials"
            );
        });
        return Ok(builder);
    }

    for (key, value) in profile::load(&profile_name)? {
        if builder.get_config_value(&key).is_none() {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

fn has_credentials(builder: &AmazonS3Builder) -> bool {
    let is_set = |key| builder.get_config_value(&key).is_some();
    is_set(AmazonS3ConfigKey::AccessKeyId) || is_set(AmazonS3ConfigKey::WebIdentityTokenFile)
}

/// Returns the endpoint that the client will use. It prefers the one for S3 alone to the general
/// one.
fn effective_endpoint(builder: &AmazonS3Builder) -> Option<String> {
    builder
        .get_config_value(&AmazonS3ConfigKey::S3Endpoint)
        .or_else(|| builder.get_config_value(&AmazonS3ConfigKey::Endpoint))
}

/// `authority` is the path of a PEM file. Its certificates are trusted in place of the system's.
fn client_options(endpoint: Option<&str>, authority: Option<&str>) -> Result<ClientOptions> {
    let is_plain_http = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    let mut options = ClientOptions::new()
        .with_timeout(REQUEST_TIMEOUT)
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_allow_http(is_plain_http);

    if let Some(path) = authority {
        let bundle =
            std::fs::read(path).map_err(|cause| Error::file("read", path.as_ref(), &cause))?;
        options = options.with_no_system_certificates(true);
        for certificate in Certificate::from_pem_bundle(&bundle).map_err(unusable_settings)? {
            options = options.with_root_certificate(certificate);
        }
    }
    Ok(options)
}

fn retry_config() -> RetryConfig {
    let backoff = BackoffConfig {
        max_backoff: MAX_RETRY_DELAY,
        ..BackoffConfig::default()
    };
    RetryConfig {
        backoff,
        max_retries: MAX_RETRIES,
        retry_timeout: RETRY_TIMEOUT,
    }
}

fn unusable_settings(cause: object_store::Error) -> Error {
    Error::usage(format!("the S3 settings cannot be used: {cause}")).with_source(cause)
}
