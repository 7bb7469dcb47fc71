//! The answers to a database's last few queries. A snapshot never changes, so each holds until the
//! next commit, and a page that many people load between writes is read once.

use std::collections::VecDeque;
use std::sync::Arc;

use gale_machine::Micros;
use parking_lot::Mutex;

use crate::{Query, Results};

const ANSWERS_MAX: usize = 8;
const ANSWER_BYTES_MAX: usize = 64 << 10;

#[derive(Default)]
pub struct RecentAnswers(Mutex<VecDeque<(Micros, Query, Arc<Results>)>>);

impl RecentAnswers {
    pub fn get(&self, at: Micros, query: &Query) -> Option<Arc<Results>> {
        let answers = self.0.lock();
        answers
            .iter()
            .find(|(known_at, known, _)| *known_at == at && known == query)
            .map(|(.., results)| results.clone())
    }

    /// For when the same query may have to be answered otherwise.
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    pub fn remember(&self, at: Micros, query: &Query, results: &Arc<Results>) {
        let sizes = results.rows.iter().map(|row| row.found.footprint_bytes() + row.cursor.len());
        if sizes.sum::<usize>() <= ANSWER_BYTES_MAX {
            let mut answers = self.0.lock();
            answers.retain(|(known_at, ..)| *known_at >= at);
            answers.truncate(ANSWERS_MAX - 1);
            answers.push_front((at, query.clone(), results.clone()));
        }
    }
}
