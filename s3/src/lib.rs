//! How Tejo reaches S3, for a cluster's store and for tables.

use std::time::Duration;

use object_store::{
    BackoffConfig, Certificate, ClientOptions, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
};
use tejo_core::{Error, Result};

/// No request should carry more, so that one timeout suits all.
pub const PIECE: usize = 8 << 20;
const TIMEOUT: Duration = Duration::from_secs(15);

/// What to do when S3 refuses access.
pub const REFUSED: &str =
    "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may read, write, list and delete there";

/// A client for one bucket, with the values of the options `endpoint`, `region` and `ca`. The rest is from `AWS_*` variables.
///
/// It gives up on a request after a few seconds, and leaves a longer absence to its caller.
pub fn open(bucket: &str, [endpoint, region, authority]: [Option<&str>; 3]) -> Result<AmazonS3> {
    if bucket.contains('@') || endpoint.is_some_and(|endpoint| endpoint.contains('@')) {
        return Err(Error::usage("its URL takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    // It fails only if the program has chosen another provider already.
    #[allow(deprecated, reason = "the other provider needs a much longer build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let unusable = |cause| Error::usage(format!("it cannot be used: {cause}"));
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
    builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
    let endpoint = builder.get_config_value(&AmazonS3ConfigKey::Endpoint);
    let has_login = [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::WebIdentityTokenFile]
        .iter()
        .any(|key| builder.get_config_value(key).is_some());
    // Only on Amazon's own S3 is it worth asking the machine for its role.
    if !has_login && endpoint.as_ref().is_some_and(|endpoint| !endpoint.contains(".amazonaws.com")) {
        return Err(Error::usage("it needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    let mut client = ClientOptions::new()
        .with_timeout(TIMEOUT)
        .with_connect_timeout(Duration::from_secs(2))
        .with_allow_http(is_plain);
    if let Some(file) = authority {
        let bundle = std::fs::read(file).map_err(|cause| Error::file("read", file.as_ref(), &cause))?;
        let certificates = Certificate::from_pem_bundle(&bundle).map_err(unusable)?;
        client = certificates
            .into_iter()
            .fold(client.with_no_system_certificates(true), ClientOptions::with_root_certificate);
    }
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 20, retry_timeout: Duration::from_secs(4) };
    builder.with_client_options(client).with_retry(retry).build().map_err(unusable)
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
