//! Protobuf with buffers that fit our messages. tonic's default is 8 KiB, which every open stream would hold.

use std::marker::PhantomData;

use prost::Message;
use tonic::codec::{BufferSettings, Codec};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// A call's first buffer size in bytes. Buffers grow for a larger message.
const BUFFER: usize = 256;
/// tonic's default.
const YIELD_AFTER: usize = 32 << 10;

pub struct Lean<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent, Received> Default for Lean<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent: Message + 'static, Received: Message + Default + 'static> Codec for Lean<Sent, Received> {
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = ProstDecoder<Received>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(BUFFER, YIELD_AFTER))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(BUFFER, YIELD_AFTER))
    }
}
