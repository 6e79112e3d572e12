"""The interface of torchaudio.io."""
