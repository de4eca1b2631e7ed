//! A cluster on a network of its own, made of namespaces, with TLS and logins everywhere, and cut
//! with nftables.

use std::{fs::File, os::fd::AsFd, process::Command};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{nodes::*, servers::HUB, support::*};

const HOSTS: [&str; 3] = ["10.77.0.2", "10.77.0.3", "10.77.0.4"];

/// A namespace for each node, and one with the bridge between them. None has a way out.
struct Network(String);

fn succeeds(line: &str) -> bool {
    let words: Vec<_> = line.split(' ').collect();
    Command::new(words[0])
        .args(&words[1..])
        .output()
        .is_ok_and(|output| output.status.success())
}

impl Network {
    fn make() -> Option<Self> {
        let network = Some(format!("tejo-test-{}", std::process::id()))
            .filter(|hub| succeeds(&format!("ip netns add {hub}")))
            .map(Self)?;
        let hub = &network.0;
        let mut steps = [
            "link add bridge0 type bridge",
            &format!("address add {HUB}/24 dev bridge0"),
            "link set bridge0 up",
            "link set lo up",
        ]
        .map(|step| format!("ip -n {hub} {step}"))
        .to_vec();
        for (node, host) in HOSTS.iter().enumerate() {
            steps.extend([
                format!("ip netns add {hub}-{node}"),
                format!(
                    "ip -n {hub} link add port{node} type veth peer name wire netns {hub}-{node}"
                ),
                format!("ip -n {hub} link set port{node} master bridge0 up"),
                format!("ip -n {hub}-{node} address add {host}/24 dev wire"),
                format!("ip -n {hub}-{node} link set wire up"),
            ]);
        }
        for step in steps.iter() {
            assert!(succeeds(step), "{step}");
        }
        Some(network)
    }

    fn inside(&self, node: usize) -> String {
        format!("ip netns exec {}-{node}", self.0)
    }

    /// Packets between the node and these addresses vanish.
    fn cut(&self, node: usize, from: &[&str]) {
        let nft = self.inside(node) + " nft add";
        let from = from.join(",");
        assert!(succeeds(&format!("{nft} table ip cut")));
        for (hook, side) in [("input", "saddr"), ("output", "daddr")] {
            assert!(succeeds(&format!(
                "{nft} chain ip cut {hook} {{ type filter hook {hook} priority 0 ; }}"
            )));
            assert!(succeeds(&format!(
                "{nft} rule ip cut {hook} ip {side} {{ {from} }} drop"
            )));
        }
    }

    fn heal(&self, node: usize) {
        assert!(succeeds(&(self.inside(node) + " nft delete table ip cut")));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        ["", "-0", "-1", "-2"]
            .iter()
            .for_each(|ending| _ = succeeds(&format!("ip netns delete {}{ending}", self.0)));
    }
}

#[test]
fn solar_is_exact_through_partitions() {
    let Some(network) = Network::make() else {
        return not_run("root, to make network namespaces");
    };
    // A thread of its own, because all that it starts or connects to is then in the hub's
    // namespace.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let hub = File::open(format!("/run/netns/{}", network.0)).unwrap();
            move_into_link_name_space(hub.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            run(&network);
        });
    });
}

fn run(network: &Network) {
    let mut cluster = Cluster::with(Service::etcd(HUB, true), Service::s3(HUB, true), &HOSTS);
    for node in 0..3 {
        cluster.ways[node].0 = network.inside(node);
    }
    assert_says(
        Program::of(&mut cluster.node_command(0)).finish(2),
        &["nodes need TLS", "cluster certs"],
    );
    cluster.run("cluster certs --out certs --nodes n0,n1", 0);
    cluster.run("cluster certs --out certs --nodes n2", 0);
    cluster.run("cluster certs --out foreign --nodes n2", 0);
    for node in 0..3 {
        cluster.ways[node].1 += &format!(" --node-certs certs/n{node}");
    }

    // A node that trusts the cluster, and whose own certificate is from another authority, is not
    // heard.
    for node in 0..2 {
        cluster.start(node);
    }
    cluster.write("foreign/n2/ca.pem", cluster.text("certs/n2/ca.pem"));
    let own = cluster.ways[2].1.clone();
    cluster.ways[2].1 = own.replace("certs/n2", "foreign/n2");
    cluster.start(2);
    cluster.await_at(1, "/nodes", "it is refused", |nodes| {
        nodes[2]["problem"]
            .as_str()
            .is_some_and(|why| why.contains("certificate"))
    });
    cluster.kill(2);
    cluster.ways[2].1 = own;
    cluster.start_all();

    let mut solar = Solar::start(&cluster, 4, "rows.jsonl");
    solar.go_on(&cluster);
    cluster.await_traffic_on_all("solar");
    // It is cut off from all but the output, which it goes on writing.
    for victim in [Cluster::leader, |cluster: &Cluster| {
        cluster.host("solar", "out/0")
    }] {
        solar.go_on(&cluster);
        let lonely = victim(&cluster);
        network.cut(
            lonely,
            &[&[HUB][..], &others(lonely).map(|node| HOSTS[node])].concat(),
        );
        cluster.await_spread("solar", &others(lonely));
        cluster.await_at(
            others(lonely)[0],
            "/nodes",
            "its lease has ended",
            |nodes| nodes.as_array().unwrap().len() == 2,
        );
        network.heal(lonely);
        cluster.await_spread("solar", &[0, 1, 2]);
    }

    // Both still reach etcd and the leader, which must then do without one of them.
    solar.go_on(&cluster);
    let [first, second] = others(cluster.leader());
    network.cut(first, &[HOSTS[second]]);
    let nodes = cluster.await_at(0, "/nodes", "one is quarantined", |nodes| {
        nodes.to_string().contains("lost node")
    });
    let quarantined = if nodes.to_string().contains(&format!("lost node `n{first}`")) {
        first
    } else {
        second
    };
    cluster.await_spread("solar", &others(quarantined));
    solar.finish(&cluster, "rows.jsonl");
    assert!(
        !(0..3)
            .map(|node| cluster.log(node))
            .collect::<String>()
            .contains("s3cret")
    );
}
