"""The descriptors and the encoder that ``enable`` and ``reindex`` are asked for."""

from collections.abc import Sequence
from dataclasses import replace

from cbir_plugin.backfill import changeover
from cbir_plugin.backfill.loop import Backfill
from cbir_plugin.backfill.report import Report
from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.table import chosen_descriptors
from cbir_plugin.errors import UsageError
from cbir_plugin.neural.encoder import Encoder, identify
from cbir_plugin.settings import DEFAULT_ENCODER, Settings
from cbir_plugin.storage.configuration import Configuration
from cbir_plugin.storage.encoder import Checkpoint


class Choice:
    """What was asked for, checked. ``settings`` also allow an encoder that was named."""

    def __init__(self, descriptors: Sequence[str] | None, encoder: str | None, settings: Settings) -> None:
        self._ranking = None if descriptors is None else chosen_descriptors(descriptors)
        if encoder and self._ranking and neural.NAME not in self._ranking:
            raise UsageError("--encoder needs neural among --descriptors")
        self._name = encoder
        self._checkpoint: Checkpoint | None = None
        self.settings = replace(settings, allow_encoder=(*settings.allow_encoder, *filter(None, [encoder])))

    def resolve(self, earlier: Configuration) -> tuple[tuple[str, ...], Checkpoint | None]:
        """The ranking and its encoder, which default to those of ``earlier``. Raises EncoderError."""
        ranking = self._ranking or earlier.upcoming or earlier.descriptors
        if self._name:
            ranking = chosen_descriptors([*ranking, neural.NAME])
        if neural.NAME not in ranking:
            return ranking, None
        if earlier.encoder and not self._name:
            return ranking, earlier.encoder
        name = self._name or next(iter(self.settings.allow_encoder), DEFAULT_ENCODER)
        self._checkpoint = self._checkpoint or identify(name, self.settings)
        return ranking, self._checkpoint

    def apply(self, run: Backfill, earlier: Configuration) -> Configuration:
        """The configuration that starts the change. A replaced encoder's vectors are removed first."""
        live = run.live
        ranking, encoder = self.resolve(earlier)
        old = live.configuration.encoder
        if old and encoder and old.digest != encoder.digest:
            without = tuple(name for name in live.configuration.descriptors if name != neural.NAME)
            changeover.publish(
                run,
                replace(
                    live.configuration, descriptors=without or chosen_descriptors(["default"]), upcoming=()
                ),
            )
            if not run.report.dry_run:
                changeover.catch_up(run)
        wanted = live.configuration.with_encoder(encoder or live.configuration.encoder)
        if live.configuration_id is None:
            return replace(wanted, descriptors=ranking)
        return changeover.with_descriptors(wanted, ranking)

    def estimate(self, runs: Sequence[Backfill], report: Report) -> None:
        """For a dry run, time the network on this machine."""
        encoder = next(filter(None, (run.live.configuration.needed_encoder for run in runs)), None)
        if report.dry_run and encoder and report.pictures_read:
            seconds = Encoder(encoder, self.settings).seconds_a_picture()
            report.encoding_hours = report.pictures_read * seconds / 3600
