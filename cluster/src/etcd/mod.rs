//! Access to etcd.
//!
//! The rest of the crate sees only the trait [`KvStore`], which the simulation implements in
//! memory. [`EtcdClient`] implements it for a real etcd.
//!
//! A cluster keeps these keys, each below the prefix `/CLUSTER/`:
//!
//! | Key | Value | Written by |
//! |---|---|---|
//! | `members/NODE` | The node's description, under its lease | That node (`membership`) |
//! | `pipelines/NAME` | The pipeline's definition | The leader (`storage`) |
//! | `heads/NAME` | The pipeline's epoch and latest checkpoint | The leader (`storage`) |

mod client;
mod gateway;
mod kv_store;
mod url;

pub(crate) use client::EtcdClient;
pub(crate) use kv_store::{
    Condition, KeyRange, KeyValue, KvStore, LeaseId, NO_LEASE, Operation, RangeResponse, Revision,
    with_retries,
};
