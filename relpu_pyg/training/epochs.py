"""What the Lightning data modules share."""

from lightning import LightningDataModule
from torch.utils.data import Dataset, Subset
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

from relpu_pyg.training.config import TrainConfig


class EpochData(LightningDataModule):
    """Each epoch takes the next `epoch_size` items of `train`. `val` is the same in all of them."""

    config: TrainConfig
    train: Dataset
    epoch_size: int
    val: list[Data]

    def train_dataloader(self) -> DataLoader:
        first = (self.trainer.current_epoch if self.trainer else 0) * self.epoch_size
        epoch = Subset(self.train, range(first, first + self.epoch_size))
        return DataLoader(epoch, self.config.batch_size, follow_batch=["target"], num_workers=self.config.workers)

    def first_batch(self) -> Batch:
        return Batch.from_data_list([self.train[row] for row in range(self.config.batch_size)], ["target"])

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.val, self.config.batch_size, follow_batch=["target"])
