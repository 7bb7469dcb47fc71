//! `gale emulator`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use gale_runtime::Emulator;

use super::serve::{API_ADDRESS, StopSignals, parse_address};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where it answers, which must be on loopback
    #[arg(long, value_name = "ADDRESS", default_value = API_ADDRESS, value_parser = parse_address)]
    listen: SocketAddr,
    /// Also speak memcached's text protocol here, on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    memcache_listen: Option<SocketAddr>,
    /// Keep the data in this folder [default: keep nothing]
    #[arg(long, value_name = "FOLDER")]
    data: Option<PathBuf>,
}

pub async fn run(Arguments { listen, memcache_listen, data }: Arguments) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    let emulator = Emulator::start(listen, memcache_listen, data.as_deref()).await?;
    println!("export DATASTORE_EMULATOR_HOST={}", emulator.address);
    if let Some(address) = emulator.memcache_address {
        println!("export MEMCACHE_SERVERS={address}");
    }
    match data {
        Some(folder) => eprintln!("Datastore is ready, with its data in {}", folder.display()),
        None => eprintln!("Datastore is ready. Its data ends with this process; --data keeps it"),
    }
    tokio::select! {
        () = signals.next() => (),
        () = emulator.asked_to_stop() => (),
    }
    emulator.drain().await;
    Ok(())
}
