"""SPDL."""

from collections.abc import Iterator
from importlib import metadata
from typing import Any

import numpy as np
import spdl.io as sio

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError
from benchmarks.workloads import CHUNK


def _array(frames: Any) -> Any:
    return sio.to_numpy(sio.convert_frames(frames))


class Reader(Adapter):
    """It resizes with swscale on the CPU, and on the GPU with NVDEC's own scaler, which does not antialias."""

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.version = metadata.version("spdl_io")
        if device == "cuda":
            from benchmarks.libraries import torch_gpu

            torch_gpu.start()

    def load(self, job: Job) -> Iterator[Any] | None:
        return self._pipeline(job, job.workers) if job.workers else None

    def _pipeline(self, job: Job, workers: int) -> Iterator[Any]:
        from spdl.pipeline import PipelineBuilder

        def decode(clip: Clip) -> Any:
            (frames,) = self.read(job, clip)
            return frames

        pipeline = (
            PipelineBuilder()
            .add_source(job.clips)
            .pipe(decode, concurrency=workers, executor=self.pool(workers))
            .aggregate(job.workload.batch)
            .add_sink(3)
            .build(num_threads=2, max_failures=0)
        )
        with pipeline.auto_stop():
            yield from map(self._stacked, pipeline.get_iterator())

    def _stacked(self, clips: list[Any]) -> Any:
        if self.device == "cpu":
            return np.stack(clips)
        from benchmarks.libraries import torch_gpu

        return torch_gpu.stacked(clips)

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        return self._on_gpu(job, clip) if self.device == "cuda" else self._on_cpu(job, clip)

    def _on_cpu(self, job: Job, clip: Clip) -> Iterator[Any]:
        filters = []
        if crop := job.crop(clip):
            filters.append(f"crop={crop[1]}:{crop[0]}")
        if size := job.workload.size:
            filters.append(f"scale={size[1]}:{size[0]}:flags=bilinear")
        else:
            filters.append("scale=flags=fast_bilinear")  # converts 10-bit frames much faster than the default
        graph = ",".join([*filters, "format=pix_fmts=rgb24"])
        config = sio.decode_config(decoder_options={"threads": str(job.threads)})

        if job.workload.read == "chunks":
            with sio.Demuxer(clip.path) as demuxer:
                decoder = sio.Decoder(demuxer.video_codec, filter_desc=graph, decode_config=config)
                decoder.set_buffer_size(CHUNK)
                for packets in demuxer.streaming_demux(demuxer.video_stream_index, num_packets=CHUNK):
                    yield from map(_array, decoder.streaming_decode_packets(packets))
                yield from map(_array, decoder.flush())
            return

        packets = sio.demux_video(clip.path)
        indices = job.workload.indices(len(packets))
        if indices and len(indices) == 1:
            yield _array(sio.sample_decode_video(packets, indices, filter_desc=graph, decode_config=config))
            return
        if indices:
            # Faster than sample_decode_video, which converts every frame that it decodes.
            graph = "select='" + "+".join(f"eq(n,{index})" for index in indices) + f"',{graph}"
        yield _array(sio.decode_packets(packets, filter_desc=graph, decode_config=config))

    def _on_gpu(self, job: Job, clip: Clip) -> Iterator[Any]:
        import torch

        from benchmarks.libraries import torch_gpu

        if "p10" in clip.pixel_format:
            raise UnsupportedError("no 10-bit")
        size = job.workload.size
        scale = {"scale_height": size[0], "scale_width": size[1]} if size else {}
        with torch_gpu.own_stream() as stream:
            allocator = torch.cuda.caching_allocator_alloc, torch.cuda.caching_allocator_delete
            config = sio.cuda_config(device_index=0, stream=stream.cuda_stream, allocator=allocator)
            if job.workload.read == "chunks":
                for nv12 in sio.streaming_load_video_nvdec(
                    clip.path, config, num_frames=CHUNK, post_processing_params=scale, use_cache=job.reuse_decoders
                ):
                    yield sio.to_torch(sio.nv12_to_rgb(nv12, device_config=config)).permute(0, 2, 3, 1)
                return
            packets = sio.demux_video(clip.path)
            indices = job.workload.indices(len(packets))
            if not job.reuse_decoders:
                # This replaces the thread's cached decoder, which the next call takes.
                sio.nvdec_decoder(config, packets.codec, use_cache=False, **scale)
            frames = sio.to_torch(sio.decode_packets_nvdec(packets, device_config=config, **scale))
            yield (frames[indices] if indices else frames).permute(0, 2, 3, 1)
