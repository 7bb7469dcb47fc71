//! Keeps small blocks that were freed, by size, in front of the standard allocator. A request makes and
//! frees the same few sizes again and again, and that allocator took a sixth of the guestbook's time.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

const STEP_BYTES: usize = 16;
const ALIGNMENT: usize = 8;
const CLASSES: usize = 64;
/// Of each class, so that what one size has freed can serve another.
const KEPT_BYTES_MAX: usize = 16 << 10;

#[cfg(not(test))]
mod installed {
    #[global_allocator]
    static ALLOCATOR: super::Recycler = super::Recycler::new();

    // SAFETY: without atomics, WebAssembly has one thread.
    unsafe impl Sync for super::Recycler {}
}

struct Recycler([Class; CLASSES]);

struct Class {
    /// A free block starts with the address of the next.
    first_free: Cell<*mut u8>,
    kept_bytes: Cell<usize>,
}

impl Recycler {
    const fn new() -> Self {
        Self([const { Class { first_free: Cell::new(ptr::null_mut()), kept_bytes: Cell::new(0) } }; CLASSES])
    }

    /// With the layout that all its blocks really have.
    #[inline(always)]
    fn class_of(&self, layout: Layout) -> Option<(&Class, Layout)> {
        let index = layout.size().wrapping_sub(1) / STEP_BYTES;
        let class = self.0.get(index).filter(|_| layout.align() <= ALIGNMENT)?;
        Some((class, Layout::from_size_align((index + 1) * STEP_BYTES, ALIGNMENT).ok()?))
    }
}

// SAFETY: every block comes from `System`, and returns to it, under its class's layout or else its own.
// One that is kept is in one list, and has the size and the alignment for the link.
unsafe impl GlobalAlloc for Recycler {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some((class, padded)) = self.class_of(layout) else { return unsafe { System.alloc(layout) } };
        let block = class.first_free.get();
        if block.is_null() {
            return unsafe { System.alloc(padded) };
        }
        class.first_free.set(unsafe { block.cast::<*mut u8>().read() });
        class.kept_bytes.set(class.kept_bytes.get() - padded.size());
        block
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.class_of(layout) {
            Some((class, padded)) if class.kept_bytes.get() < KEPT_BYTES_MAX => {
                unsafe { block.cast::<*mut u8>().write(class.first_free.replace(block)) };
                class.kept_bytes.set(class.kept_bytes.get() + padded.size());
            }
            Some((_, padded)) => unsafe { System.dealloc(block, padded) },
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (self.class_of(layout), self.class_of(wanted)) {
            (None, None) => unsafe { System.realloc(block, layout, size) },
            (Some((_, old)), Some((_, new))) if old == new => block,
            _ => unsafe {
                let moved = self.alloc(wanted);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_contents_and_alignment_and_few_are_hoarded() {
        let (allocator, mut random) = (Recycler::new(), fastrand::Rng::with_seed(1));
        let mut live: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for step in 0..60_000 {
            let (size, fill) = (random.usize(1..1200), random.u8(..));
            let (block, layout) = if step < 10_000 || live.is_empty() {
                let layout = Layout::from_size_align(size, 1 << random.u32(..7)).unwrap();
                (unsafe { allocator.alloc(layout) }, layout)
            } else {
                let (block, old, old_fill) = live.swap_remove(random.usize(..live.len()));
                let holds_fill =
                    |block, size| unsafe { std::slice::from_raw_parts(block, size) } == vec![old_fill; size];
                assert!(holds_fill(block, old.size()));
                if random.u8(..4) == 0 {
                    unsafe { allocator.dealloc(block, old) };
                    continue;
                }
                let moved = unsafe { allocator.realloc(block, old, size) };
                assert!(holds_fill(moved, size.min(old.size())));
                (moved, Layout::from_size_align(size, old.align()).unwrap())
            };
            assert!(block.addr().is_multiple_of(layout.align()));
            unsafe { block.write_bytes(fill, size) };
            live.push((block, layout, fill));
        }
        let most_kept = allocator.0.iter().map(|class| class.kept_bytes.get()).max().unwrap();
        assert!((KEPT_BYTES_MAX..KEPT_BYTES_MAX + CLASSES * STEP_BYTES).contains(&most_kept));
    }
}
