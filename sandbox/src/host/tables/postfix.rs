//! Builds a tree from steps in postfix order, since WIT has no recursive types.

use gale_services::tables::limits::{FILTER_BYTES_MAX, FILTER_DEPTH_MAX};
use gale_services::{Code, Result};

/// `arity` says how many trees a step is made of, which `build` is then given. `None` for no steps.
pub fn tree<S, T>(
    what: &str,
    steps: Vec<S>,
    arity: impl Fn(&S) -> u32,
    build: impl Fn(S, Vec<T>) -> T,
) -> Result<Option<T>> {
    let refusal = |rule: String| Err(Code::Invalid.because(format!("a {what} {rule}")));
    if steps.len() > FILTER_BYTES_MAX {
        return refusal(format!("may have at most {FILTER_BYTES_MAX} bytes"));
    }
    let (mut trees, mut depths) = (Vec::new(), Vec::<usize>::new());
    for step in steps {
        let Some(first) = trees.len().checked_sub(arity(&step) as usize) else {
            return refusal("has a step that lacks its parts".into());
        };
        let depth = depths.drain(first..).max().map_or(0, |deepest| deepest + 1);
        // Here already, since even dropping a deeper tree could overflow the stack.
        if depth > FILTER_DEPTH_MAX {
            return refusal(format!("may be nested at most {FILTER_DEPTH_MAX} deep"));
        }
        let parts = trees.split_off(first);
        trees.push(build(step, parts));
        depths.push(depth);
    }
    if trees.len() > 1 { refusal("has steps that nothing joins".into()) } else { Ok(trees.pop()) }
}
