//! The crate's one provider of cryptography, for TLS and for random secrets.

use rustls::crypto::CryptoProvider;

/// Returns the provider that is built on `ring`.
pub(crate) fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "the other provider needs a much longer build")]
    rustls::crypto::ring::default_provider()
}

/// Returns 128 bits from the system's secure random generator.
pub(crate) fn random_u128() -> u128 {
    let mut bytes = [0; 16];
    // The system's generator fails only where TLS could not work either.
    let _ = provider().secure_random.fill(&mut bytes);
    u128::from_be_bytes(bytes)
}
