//! The Prometheus metrics at `/metrics`.
//!
//! Every series is made at the scrape, from the pipelines that exist then, so none outlives its
//! pipeline. In a cluster only the leader has the series of pipelines.

mod families;
mod pipeline;

use families::MetricFamilies;
use tejo_core::cluster::{Cluster, NodeStatus};
use tejo_jobs::JobManager;

use crate::sampler::process_cpu_time;

/// Makes all series, in Prometheus's text format. It may block.
pub(crate) fn scrape(jobs: &JobManager) -> prometheus::Result<String> {
    let mut families = MetricFamilies::default();
    add_process(&mut families);

    if let Some(cluster) = jobs.cluster() {
        add_own_node(&mut families, cluster);
        if jobs.registry_if_leading().is_some() {
            for node in jobs.nodes() {
                add_cluster_member(&mut families, &node);
            }
        }
    }
    if let Some(registry) = jobs.registry_if_leading() {
        for job in registry.all() {
            pipeline::add_job(&mut families, &job);
        }
    }
    families.encode()
}

fn add_process(families: &mut MetricFamilies) {
    families.add_number(
        "tejo_build_info",
        "Always 1, with the version of Tejo.",
        &[("version", env!("CARGO_PKG_VERSION"))],
        1.0,
    );
    // This takes the place of the process collector's series, which counts only whole seconds.
    families.add_number(
        "process_cpu_seconds_total",
        "User and system time spent.",
        &[],
        process_cpu_time().as_secs_f64(),
    );
    #[cfg(target_os = "linux")]
    families.add_process_metrics();
}

fn add_own_node(families: &mut MetricFamilies, cluster: &dyn Cluster) {
    let node = cluster.own_status();
    let labels = [("node", &*node.id)];
    families.add_number(
        "tejo_node_leads",
        "1 on the node that supervises the pipelines, and has their metrics.",
        &labels,
        node.leads.into(),
    );
    families.add_number(
        "tejo_node_has_leader",
        "1 while it holds its lease and knows of a leader.",
        &labels,
        cluster.leader().is_some().into(),
    );
    families.add_number(
        "tejo_node_sent_bytes_total",
        "Bytes sent to other nodes.",
        &labels,
        node.bytes_sent as f64,
    );
}

fn add_cluster_member(families: &mut MetricFamilies, node: &NodeStatus) {
    let labels = [("node", &*node.id)];
    let is_usable = node.problem.is_none() && !node.draining;
    families.add_number(
        "tejo_cluster_node_usable",
        "1 for a member that can take actors.",
        &labels,
        is_usable.into(),
    );
    families.add_number(
        "tejo_cluster_node_actors",
        "The actors on a member.",
        &labels,
        node.actors as f64,
    );
}
