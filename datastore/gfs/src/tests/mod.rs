mod one_node;
mod sealing;
mod tending;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_chubby::SimulatedCluster;
use gale_machine::{Disk, SimulatedDisk};
use gale_network::Network;

use crate::*;

/// The first node leads, and is the client.
struct Cluster {
    gfs: Gfs,
    nodes: Vec<Gfs>,
    world: SimulatedCluster,
    disks: Vec<SimulatedDisk>,
}

impl Cluster {
    async fn of(nodes: usize) -> Self {
        Self::with(nodes, |_, storage| storage).await
    }

    async fn with(nodes: usize, adapt: impl Fn(usize, Storage) -> Storage) -> Self {
        let disks = (0..nodes).map(|_| SimulatedDisk::default()).collect();
        Self::on(SimulatedDisk::default(), disks, adapt).await.unwrap()
    }

    async fn on(
        cell_disk: SimulatedDisk,
        disks: Vec<SimulatedDisk>,
        adapt: impl Fn(usize, Storage) -> Storage,
    ) -> Result<Self> {
        let (world, mut nodes) = (SimulatedCluster::on(cell_disk).await?, Vec::new());
        for (node, disk) in disks.iter().enumerate() {
            let (cell, network) = world.connect(node);
            let network = if disks.len() == 1 { Network::alone() } else { network };
            let storage = adapt(node, Storage::on(Arc::new(disk.clone())));
            nodes.push(Gfs::start(cell, world.clock.clone(), network, storage).await?);
        }
        let cluster = Self { gfs: nodes[0].clone(), nodes, world, disks };
        cluster.until_known_to_master(cluster.nodes.len()).await;
        Ok(cluster)
    }

    async fn add_node(&mut self) {
        let (disk, (cell, network)) = (SimulatedDisk::default(), self.world.connect(self.nodes.len()));
        let storage = Storage::on(Arc::new(disk.clone()));
        self.nodes.push(Gfs::start(cell, self.world.clock.clone(), network, storage).await.unwrap());
        self.disks.push(disk);
    }

    async fn until_known_to_master(&self, disks: usize) {
        eventually(async || self.gfs.health().await.is_ok_and(|health| health.disks.len() == disks)).await;
    }

    async fn after_power_loss(&self, seed: u64) -> Self {
        let disks = self.disks.iter().map(|disk| disk.lose_power_tearing_writes(seed)).collect();
        Self::on(self.world.cell_disk.lose_power(), disks, |_, storage| storage).await.unwrap()
    }

    async fn write(&self, path: &str, appends: &[&[u8]]) -> FileWriter {
        let mut writer = self.gfs.create(path, None, Urgency::Ordinary).await.unwrap();
        for data in appends {
            writer.append(Bytes::copy_from_slice(data)).await.unwrap();
        }
        writer
    }

    async fn recover(&self, path: &str) -> Result<Bytes> {
        recover(&self.gfs, path).await
    }

    async fn tend(&self) -> Health {
        self.gfs.check().await.unwrap().1
    }

    fn chunks_on_each(&self) -> Vec<usize> {
        self.disks.iter().map(|disk| chunk_files(disk).len()).collect()
    }
}

async fn recover(gfs: &Gfs, path: &str) -> Result<Bytes> {
    let file = gfs.take_over(path).await?;
    file.read(0, file.size() as usize).await
}

async fn eventually(is_so: impl AsyncFn() -> bool) {
    let wait = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("it never came about");
}

fn chunk_files(disk: &SimulatedDisk) -> Vec<String> {
    disk.list()
        .unwrap()
        .into_iter()
        .filter(|name| name.ends_with(".open") || name.ends_with(".sealed"))
        .collect()
}

fn flip_a_bit_of(disk: &SimulatedDisk, text: &[u8]) {
    let file = disk.open(&chunk_files(disk)[0]).unwrap();
    let at = file.read_all().unwrap().windows(text.len()).position(|window| window == text).unwrap();
    file.write_at(at as u64, &[text[0] ^ 1]).unwrap();
    file.sync().unwrap();
}
