//! `wasi-hello` without the standard library, so that ten thousand of it compile in minutes.

#![cfg(target_family = "wasm")]
#![no_std]

use core::alloc::{GlobalAlloc, Layout};
use core::arch::wasm32::{memory_grow, unreachable};

use wasip2::http::types::{Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam};

const PAGE_BYTES: usize = 64 << 10;

struct Tiny;

wasip2::http::proxy::export!(Tiny);

impl wasip2::exports::http::incoming_handler::Guest for Tiny {
    fn handle(_: IncomingRequest, outparam: ResponseOutparam) {
        let response = OutgoingResponse::new(Fields::new());
        let Ok(body) = response.body() else { unreachable() };
        ResponseOutparam::set(outparam, Ok(response));
        let _ = body.write().map(|stream| stream.blocking_write_and_flush(b"Hello, world\n"));
        let _ = OutgoingBody::finish(body, None);
    }
}

#[global_allocator]
static ALLOCATOR: Tiny = Tiny;

// SAFETY: each block is new pages, which are aligned for anything. An instance serves one request.
unsafe impl GlobalAlloc for Tiny {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        memory_grow(0, layout.size().div_ceil(PAGE_BYTES)).checked_mul(PAGE_BYTES).unwrap_or(0) as *mut u8
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unreachable()
}
