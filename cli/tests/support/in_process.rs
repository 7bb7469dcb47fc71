//! A node in the test's own process, which can be given another disk or clock.

use std::path::Path;
use std::sync::Arc;

use gale_machine::Disk;
use gale_runtime::{Node, Options, SharedCode, StandIns};

use super::{GALE, Remote, SHARED_CODE, http};

pub async fn start(data: &Path, disk: Option<Arc<dyn Disk>>, stand_ins: Option<StandIns>) -> (Node, Remote) {
    let options = Options {
        cluster: None,
        data: data.into(),
        listen: ([127, 0, 0, 1], 0).into(),
        https_listen: None,
        admin_listen: ([127, 0, 0, 1], 0).into(),
        api_listen: ([127, 0, 0, 1], 0).into(),
        domain: "localhost".into(),
        config: Default::default(),
        mail_listen: None,
        program: GALE.into(),
        disk,
        is_development: false,
        missing_indexes: gale_entities::MissingIndexes::Refuse,
        shared_code: Some(SharedCode { folder: SHARED_CODE[1].into(), files_kept: usize::MAX }),
        stand_ins,
    };
    let node = Node::start(options).await.unwrap();
    let admin_url = format!("http://{}", node.admin_address);
    let remote = Remote {
        address: node.address,
        admin_url,
        api_url: format!("http://{}", node.api_address),
        mail_address: String::new(),
        token: node.admin_token.clone(),
        http: http().build().unwrap(),
    };
    (node, remote)
}
