//! Translates the calls of [`KvStore`] into the JSON form of etcd's gRPC messages.
//!
//! In that form, keys and values are base64, 64-bit numbers are strings, and a field that is zero,
//! false or empty is left out.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tejo_core::Result;

use super::{
    Condition, KeyRange, KeyValue, KvStore, LeaseId, Operation, RangeResponse, Revision,
    gateway::{Gateway, Method, decode_number},
    url::EtcdUrl,
};
use crate::threads::ServiceThread;

/// One cluster's keys in a real etcd.
pub(crate) struct EtcdClient {
    gateway: Arc<Gateway>,
    thread: ServiceThread,
    /// The text that all of the cluster's keys begin with. Callers never see it.
    key_prefix: String,
}

impl EtcdClient {
    /// Makes a client for the value of `--cluster`, without connecting yet.
    pub(crate) fn open(url: &str) -> Result<Self> {
        let url = EtcdUrl::parse(url)?;
        Ok(Self {
            gateway: Arc::new(Gateway::new(&url)?),
            thread: ServiceThread::start("tejo-etcd")?,
            key_prefix: format!("/{name}/", name = url.cluster_name),
        })
    }

    async fn call(&self, method: Method, request: Value) -> Result<Value> {
        let gateway = self.gateway.clone();
        let call = async move { gateway.call(method, &request).await };
        self.thread.run(call).await?
    }

    fn encode_key(&self, key: &str) -> String {
        BASE64_STANDARD.encode(format!("{prefix}{key}", prefix = self.key_prefix))
    }

    fn encode_condition(&self, condition: &Condition) -> Value {
        match condition {
            Condition::CreatedAt { key, revision } => json!({
                "key": self.encode_key(key),
                "target": "CREATE",
                "create_revision": revision.to_string(),
            }),
            Condition::ModifiedAt { key, revision } => json!({
                "key": self.encode_key(key),
                "target": "MOD",
                "mod_revision": revision.to_string(),
            }),
            Condition::HasValue { key, value } => json!({
                "key": self.encode_key(key),
                "target": "VALUE",
                "value": BASE64_STANDARD.encode(value),
            }),
        }
    }

    fn encode_operation(&self, operation: &Operation) -> Value {
        match operation {
            Operation::Put { key, value, lease } => json!({
                "request_put": {
                    "key": self.encode_key(key),
                    "value": BASE64_STANDARD.encode(value),
                    "lease": lease.to_string(),
                },
            }),
            Operation::Delete { key } => json!({
                "request_delete_range": { "key": self.encode_key(key) },
            }),
        }
    }

    fn decode_entry(&self, entry: &Value) -> KeyValue {
        let full_key = decode_bytes(&entry["key"]);
        let key = full_key.get(self.key_prefix.len()..).unwrap_or_default();
        KeyValue {
            key: String::from_utf8_lossy(key).into_owned(),
            value: decode_bytes(&entry["value"]).into(),
            create_revision: decode_number(&entry["create_revision"]),
            mod_revision: decode_number(&entry["mod_revision"]),
            lease: decode_number(&entry["lease"]),
        }
    }
}

fn decode_bytes(value: &Value) -> Vec<u8> {
    let text = value.as_str().unwrap_or_default();
    BASE64_STANDARD.decode(text).unwrap_or_default()
}

#[async_trait]
impl KvStore for EtcdClient {
    async fn grant_lease(&self, ttl: Duration) -> Result<LeaseId> {
        let request = json!({ "TTL": ttl.as_secs_f64().ceil() as u64 });
        let response = self.call(Method::LeaseGrant, request).await?;
        Ok(decode_number(&response["ID"]))
    }

    async fn renew_lease(&self, lease: LeaseId) -> Result<bool> {
        let request = json!({ "ID": lease.to_string() });
        let response = self.call(Method::LeaseKeepAlive, request).await?;
        Ok(decode_number(&response["result"]["TTL"]) > 0)
    }

    async fn revoke_lease(&self, lease: LeaseId) -> Result {
        let request = json!({ "ID": lease.to_string() });
        self.call(Method::LeaseRevoke, request).await?;
        Ok(())
    }

    async fn range(&self, key: &str, range: KeyRange) -> Result<RangeResponse> {
        let mut request = json!({ "key": self.encode_key(key) });
        if range != KeyRange::Exact {
            // Keys are printable ASCII, so this sorts after every key with the prefix.
            request["range_end"] = self.encode_key(&format!("{key}\x7f")).into();
        }
        if range == KeyRange::NewestWithPrefix {
            request["limit"] = 1.into();
            request["sort_target"] = "CREATE".into();
            request["sort_order"] = "DESCEND".into();
        }

        let response = self.call(Method::Range, request).await?;
        let entries = match response["kvs"].as_array() {
            Some(found) => found.iter().map(|kv| self.decode_entry(kv)).collect(),
            None => Vec::new(),
        };
        Ok(RangeResponse {
            entries,
            count: decode_number(&response["count"]),
            revision: decode_number(&response["header"]["revision"]),
        })
    }

    async fn transact(
        &self,
        conditions: &[Condition],
        operations: &[Operation],
    ) -> Result<Option<Revision>> {
        let compare: Vec<_> = conditions
            .iter()
            .map(|condition| self.encode_condition(condition))
            .collect();
        let success: Vec<_> = operations
            .iter()
            .map(|operation| self.encode_operation(operation))
            .collect();
        let request = json!({ "compare": compare, "success": success });

        let response = self.call(Method::Txn, request).await?;
        let has_succeeded = response["succeeded"] == true;
        Ok(has_succeeded.then(|| decode_number(&response["header"]["revision"])))
    }
}
