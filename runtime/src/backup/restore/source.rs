//! A backup's items, as its bytes arrive. None is given before its checksum has held.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};

use crate::backup::Checker;
use crate::backup::item::Item;
use crate::error::{Error, Result};

pub struct Source<'a> {
    pieces: &'a mut (dyn Stream<Item = Result<Bytes>> + Send + Unpin),
    checker: Checker,
    put_back: Option<Item>,
}

impl<'a> Source<'a> {
    pub fn new(pieces: &'a mut (dyn Stream<Item = Result<Bytes>> + Send + Unpin)) -> Self {
        Self { pieces, checker: Checker::default(), put_back: None }
    }

    /// `None` only at the end of a file that is whole.
    pub async fn next(&mut self) -> Result<Option<Item>> {
        tokio::task::consume_budget().await;
        while self.put_back.is_none() {
            self.put_back = self.checker.next_item().map_err(Error::Invalid)?;
            if self.put_back.is_none() {
                match self.pieces.try_next().await? {
                    Some(piece) => self.checker.add(&piece),
                    None => return self.checker.finish().map(|()| None).map_err(Error::Invalid),
                }
            }
        }
        Ok(self.put_back.take())
    }

    pub fn put_back(&mut self, item: Item) {
        self.put_back = Some(item);
    }

    /// `None` at the end of the file or blob.
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        match self.next().await? {
            Some(Item::Piece(piece)) => Ok(Some(piece).filter(|piece| !piece.is_empty())),
            _ => Err(out_of_order()),
        }
    }
}

pub fn out_of_order() -> Error {
    Error::Invalid("the backup's parts are not in the order in which `gale backup` writes them".into())
}
