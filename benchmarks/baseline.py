"""What afield is timed against: plain fp32 torchvision, and methods as their formulas read."""

import itertools

import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

NORMALIZE = [
    transforms.ToTensor(),
    transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
]


def batches(folder, size, batch, workers, training):
    steps = [transforms.Resize((size, size))]
    if training:
        zoom = transforms.Compose(
            [transforms.Resize(round(size * 1.125)), transforms.RandomCrop(size)]
        )
        steps += [transforms.RandomApply([zoom]), transforms.RandomHorizontalFlip()]
    images = ImageFolder(folder, transforms.Compose(steps + NORMALIZE))
    loader = DataLoader(images, batch, shuffle=training, drop_last=True, num_workers=workers)
    return itertools.chain.from_iterable(itertools.repeat(loader))


def mixstyle(x, p=0.5, alpha=0.1):
    if torch.rand(()) > p:
        return x
    mean = x.mean((2, 3), keepdim=True).detach()
    deviation = (x.var((2, 3), keepdim=True) + 1e-6).sqrt().detach()
    share = torch.distributions.Beta(alpha, alpha).sample((len(x), 1, 1, 1)).to(x.device)
    partner = torch.randperm(len(x))
    new_mean = share * mean + (1 - share) * mean[partner]
    new_deviation = share * deviation + (1 - share) * deviation[partner]
    return (x - mean) / deviation * new_deviation + new_mean


def resnet18(folder):
    return torchvision.models.resnet18(num_classes=len(ImageFolder(folder).classes))


def train_mixstyle(folder, size, batch, workers, device, network=None, steps=10**9):
    """Yields after each step."""
    network = (network or resnet18(folder)).to(device)
    for stage in (network.layer1, network.layer2, network.layer3):
        stage.register_forward_hook(lambda own, _, maps: mixstyle(maps) if own.training else maps)
    optimizer = torch.optim.SGD(network.parameters(), 2e-3, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for images, labels in itertools.islice(batches(folder, size, batch, workers, True), steps):
        loss = functional.cross_entropy(network(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        yield loss.item()


def predict(folder, size, batch, workers, device):
    network = torchvision.models.resnet18().to(device).eval()
    for images, _ in batches(folder, size, batch, workers, training=False):
        with torch.no_grad():
            answers = network(images.to(device)).softmax(1).max(1).indices.tolist()
        yield answers


def train_osbp(folder, size, batch, workers, device):
    """Passes the frozen backbone at every step. The one folder serves as source and target."""
    backbone = torchvision.models.resnet50().to(device).eval()
    backbone.fc = nn.Identity()
    layers = [
        (nn.Linear(inputs, 256), nn.BatchNorm1d(256), nn.LeakyReLU()) for inputs in (2048, 256)
    ]
    neck = nn.Sequential(*itertools.chain(*layers)).to(device)
    head = nn.Linear(256, len(ImageFolder(folder).classes) + 1).to(device)
    parameters = [*neck.parameters(), *head.parameters()]
    optimizer = torch.optim.SGD(parameters, 1e-3, momentum=0.9, weight_decay=5e-4)
    for images, labels in batches(folder, size, 2 * batch, workers, training=True):
        with torch.no_grad():
            source, target = backbone(images.to(device)).chunk(2)
        features = neck(target)
        unknown = head(2 * features.detach() - features).softmax(1)[:, -1]  # reversed gradient
        boundary = functional.binary_cross_entropy(unknown, torch.full_like(unknown, 0.5))
        loss = functional.cross_entropy(head(neck(source)), labels[:batch].to(device)) + boundary
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()
