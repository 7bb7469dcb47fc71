//! Who is in the cluster: the files under `/nodes`.

use std::fmt;

use gale_machine::Format;
use gale_network::Address;
use serde::{Deserialize, Serialize};

use crate::{Cell, Result, Revision};

pub(super) const FORMAT: Format = Format { name: "member record", version: 1 };
pub(super) const FOLDER: &str = "/nodes/";
const MEMBERS: &str = "/nodes/members/";
const DRAINING: &str = "/nodes/draining/";

/// The random id of a node's data folder, so that a replaced disk is never taken for the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u64);

/// Names one stay of a node in the cluster. It is random, and so outlives any one cell's revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TenureId(pub u64);

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeId,
    pub tenure: TenureId,
    pub address: Address,
    /// Without one, a node is a rack of its own.
    pub rack: Option<String>,
    /// Of Gale, as in `0.1.0`.
    pub release: String,
    #[serde(skip)]
    pub is_draining: bool,
}

impl Member {
    pub fn shares_rack_with(&self, other: &Self) -> bool {
        self.rack.is_some() && self.rack == other.rack
    }
}

#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// Oldest first.
    pub members: Vec<Member>,
    pub(super) revision: Revision,
}

impl Roster {
    pub(super) async fn read(cell: &dyn Cell) -> Result<Self> {
        let mut listing = cell.list(FOLDER).await?;
        listing.files.sort_by_key(|file| file.revision);
        let mut members = Vec::new();
        for file in listing.files.iter().filter(|file| file.path.starts_with(MEMBERS)) {
            let member: Member = FORMAT.decode(&file.contents)?;
            let mark = draining_path(member.node);
            members
                .push(Member { is_draining: listing.files.iter().any(|file| file.path == mark), ..member });
        }
        Ok(Self { members, revision: listing.revision })
    }

    /// The oldest member. So it leads until its tenure ends, and that tenure's sequencer fences it.
    pub fn leader(&self) -> Option<&Member> {
        self.members.first()
    }

    pub fn node(&self, node: NodeId) -> Option<&Member> {
        self.members.iter().find(|member| member.node == node)
    }

    pub fn tenure(&self, tenure: TenureId) -> Option<&Member> {
        self.members.iter().find(|member| member.tenure == tenure)
    }
}

pub(super) fn member_path(node: NodeId) -> String {
    format!("{MEMBERS}{node}")
}

pub(super) fn draining_path(node: NodeId) -> String {
    format!("{DRAINING}{node}")
}

/// A member's file, for people to read.
pub fn describe_member(path: &str, contents: &[u8]) -> Option<String> {
    let member: Member = FORMAT.decode(contents).ok().filter(|_| path.starts_with(MEMBERS))?;
    let rack = member.rack.map(|rack| format!("rack {rack}\n")).unwrap_or_default();
    Some(format!("address {}\ntenure {:016x}\n{rack}", member.address, member.tenure.0))
}
