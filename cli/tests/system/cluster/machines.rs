//! Network namespaces that stand for machines. Each has a link to the others, which can be cut, and
//! one to the test's clients, which stays.

use std::process::Stdio;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::support::*;

/// A bridge, on which the test's own namespace has `address`.
pub struct Switch {
    number: u8,
    pub address: String,
}

pub struct Machine {
    /// Keeps the namespace while no node runs in it.
    holder: Child,
    link: String,
    switch: u8,
    pub address: String,
    pub address_for_clients: String,
}

impl Switch {
    pub async fn new() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        assert!(std::env::var_os("GALE_MINIO").is_some(), "run this with `make test-system`");
        let number = NEXT.fetch_add(1, Relaxed);
        let address = format!("10.{number}.0.254");
        let name = format!("switch{number}");
        ip(
            Command::new("ip"),
            &format!("link add {name} up type bridge; address add {address}/24 dev {name}"),
        )
        .await;
        Self { number, address }
    }

    pub async fn attach(&self, index: usize) -> Machine {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sh", "-c", "echo; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = holder.kill_on_drop(true).spawn().unwrap();
        holder.stdout.as_mut().unwrap().read_u8().await.unwrap();
        let (switch, host, process) = (self.number, index + 1, holder.id().unwrap());
        let (link, front) = (format!("back{switch}-{host}"), format!("front{switch}-{host}"));
        let (address, address_for_clients) =
            (format!("10.{switch}.0.{host}"), format!("10.{switch}.{host}.2"));
        let outside = format!(
            "link add {link} up type veth peer name back netns {process}; \
             link add {front} up type veth peer name front netns {process}; \
             address add 10.{switch}.{host}.1/24 dev {front}"
        );
        ip(Command::new("ip"), &outside).await;
        let inside = format!(
            "address add {address}/24 dev back; address add {address_for_clients}/24 dev front; \
             link set lo up; link set back up; link set front up"
        );
        let machine = Machine { holder, link, switch, address, address_for_clients };
        ip(machine.command("ip"), &inside).await;
        machine.reconnect().await;
        machine
    }
}

impl Machine {
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args(["--net", "--target", &self.holder.id().unwrap().to_string(), program])
            .kill_on_drop(true);
        command
    }

    /// Its packets vanish, and nobody is told.
    pub async fn cut_off(&self) {
        ip(Command::new("ip"), &format!("link set {} nomaster", self.link)).await;
    }

    pub async fn reconnect(&self) {
        ip(Command::new("ip"), &format!("link set {} master switch{}", self.link, self.switch)).await;
    }
}

async fn ip(mut program: Command, commands: &str) {
    let batch = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&batch, commands.replace(';', "\n") + "\n").unwrap();
    run(program.arg("-batch").arg(batch.path())).await.unwrap();
}
