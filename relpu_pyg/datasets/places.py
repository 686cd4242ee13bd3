"""Generated streets, rooms and fields, in metres, on ground at z = 0. The sizes are those of everyday things."""

import math

import numpy as np

from relpu_pyg.datasets.solids import Form, Solids

#: Nothing is built within this of the sensor, which stands at x = y = 0.
CLEARING = 3.0
#: Half the length of a street, and of a field: beyond most sensors' range.
EXTENT = 90.0


class Place(Solids):
    """A scene with the things that a LiDAR meets. Each method draws its own proportions."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        self.rng = rng
        self.block(0, 0, (1000, 1000, 1), base=-1)

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def block(self, x: float, y: float, size: tuple[float, float, float], base: float = 0, **options: float) -> None:
        self.add(Form.BOX, (x, y, base + size[2] / 2), size, **options)

    def post(self, x: float, y: float, width: float, height: float, base: float = 0, **options: float) -> None:
        self.add(Form.CYLINDER, (x, y, base + height / 2), (width, width, height), **options)

    def car(self, x: float, y: float, yaw: float) -> None:
        if self.chance(0.15):
            self.block(x, y, (self.between(5, 12), 2.4, self.between(1.8, 3.2)), base=0.4, yaw=yaw)
            return
        length, waist, cabin = self.between(3.6, 4.9), self.between(0.8, 1.1), self.between(0.45, 0.7)
        paint, glass = self.between(0, 1) ** 4, self.between(0.3, 1)
        self.block(x, y, (length, 1.75, waist - 0.25), base=0.25, yaw=yaw, dark=paint)
        self.add(Form.ELLIPSOID, (x, y, waist - 0.15), (1.1 * length, 1.95, 0.7), yaw, dark=paint)
        self.add(Form.ELLIPSOID, (x, y, waist), (0.75 * length, 1.7, 2 * cabin), yaw, free_path=glass, dark=glass)
        self.block(x, y, (0.35 * length, 1.3, 0.08), base=waist + cabin - 0.08, yaw=yaw, dark=paint)
        for along in (-0.3 * length, 0.3 * length):
            axle = (x + along * math.cos(yaw), y + along * math.sin(yaw), 0.32)
            self.add(Form.CYLINDER, axle, (0.64, 0.64, 1.8), yaw + math.pi / 2, math.pi / 2, dark=0.3)

    def person(self, x: float, y: float) -> None:
        height, yaw, stride = self.between(1.2, 1.95), self.between(0, math.pi), self.between(0.08, 0.25)
        self.add(Form.CYLINDER, (x, y, 0.66 * height), (self.between(0.25, 0.4), 0.48, 0.38 * height), yaw)
        self.add(Form.ELLIPSOID, (x, y, 0.92 * height), (0.2, 0.18, 0.16 * height), yaw)
        for side in (-stride, stride):
            self.post(x + side * math.cos(yaw), y + side * math.sin(yaw), 0.17, height / 2, yaw=yaw, pitch=-side)

    def crowd(self, x: float, y: float) -> None:
        yaw, apart = self.between(0, math.pi), self.between(0.6, 1.5)
        for number in range(self.rng.integers(1, 5)):
            self.person(x + number * apart * math.cos(yaw), y + number * apart * math.sin(yaw))

    def pole(self, x: float, y: float) -> None:
        height, yaw = self.between(0.8, 9), self.between(0, math.pi)
        self.post(x, y, self.between(0.05, 0.45), height)
        if height > 2 and self.chance(0.5):
            self.block(x, y, (0.08, self.between(0.4, 2.5), self.between(0.2, 1)), base=height - 0.5, yaw=yaw)

    def tree(self, x: float, y: float) -> None:
        trunk, crown, free_path = self.between(1.2, 4.5), self.between(2, 8), self.between(0.2, 2.5)
        self.post(x, y, self.between(0.1, 0.6), trunk + crown / 3, yaw=self.between(0, 7), pitch=self.between(0, 0.12))
        for dx, dy, dz in self.rng.normal(0, crown / 5, (self.rng.integers(2, 7), 3)).tolist():
            center, width = (x + dx, y + dy, trunk + crown / 2 + dz), crown * self.between(0.35, 0.8)
            self.add(Form.ELLIPSOID, center, (width, width, 0.8 * width), free_path=free_path, dark=0.08)
            rise, out = crown / 2 + dz, math.hypot(dx, dy)
            middle, size = (x + dx / 2, y + dy / 2, trunk + rise / 2), (0.1, 0.1, math.hypot(rise, out))
            self.add(Form.CYLINDER, middle, size, math.atan2(dy, dx), math.atan2(out, rise))

    def bush(self, x: float, y: float) -> None:
        size = (self.between(0.6, 6), self.between(0.6, 3), self.between(0.6, 4))
        self.add(Form.ELLIPSOID, (x, y, size[2] / 5), size, self.between(0, 7), free_path=self.between(0.04, 0.5))

    def crate(self, x: float, y: float) -> None:
        size = (self.between(0.3, 2), self.between(0.3, 1.2), self.between(0.3, 2))
        self.block(x, y, size, yaw=self.between(0, 7) * self.chance(0.5))

    def table(self, x: float, y: float) -> None:
        length, width, height = self.between(0.4, 2.2), self.between(0.4, 1), self.between(0.45, 1)
        self.block(x, y, (length, width, 0.05), base=height)
        for dx, dy in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            self.post(x + 0.45 * dx * length, y + 0.45 * dy * width, 0.05, height)
        if self.chance(0.6):
            self.block(x, y + 0.4 * width, (0.5, 0.06, self.between(0.3, 0.6)), base=height, dark=self.between(0, 0.5))

    def fence(self, x: float, y: float, length: float) -> None:
        height = self.between(0.5, 2.5)
        if self.chance(0.6):  # A wall, a hedge or a mesh.
            depth = self.between(0.1, 1)
            self.block(x, y, (length, depth, height), free_path=depth * self.between(0, 1.2) * self.chance(0.6))
            return
        self.block(x, y, (length, 0.06, self.between(0.05, 0.35)), base=height)
        for along in np.arange(-length / 2, length / 2, self.between(1, 3)).tolist():
            self.post(x + along, y, 0.08, height)

    def house(self, x: float, front: float, length: float) -> None:
        """Its facade is at y = `front`, and it extends away from y = 0."""
        height, depth, side = self.between(2.8, 15), self.between(6, 12), math.copysign(1, front)
        self.block(x, front + side * depth / 2, (length, depth, height))
        if self.chance(0.5):
            ridge = (x, front + side * depth / 2, height)
            self.add(Form.BOX, ridge, (depth / 1.35, length, depth / 1.35), math.pi / 2, math.pi / 4)
        relief, glass = self.between(0.04, 1) ** 2, self.between(0, 1)
        for floor in np.arange(1, min(height - 1.5, 7), 3).tolist():
            for along in np.arange(1.2 - length / 2, length / 2 - 1, self.between(2.2, 5)).tolist():
                self.block(x + along, front, (1.3, 2 * relief, 1.3), base=floor, dark=glass * (relief < 0.3))

    def mound(self, x: float, y: float) -> None:
        """Ground that is not level, and may be under grass."""
        width = math.hypot(x, y) * self.between(0.5, 1.7)
        size = (width, width * self.between(0.4, 1), width * self.between(0.02, 0.25))
        grass = self.between(0.02, 0.4) * self.chance(0.6)
        self.add(Form.ELLIPSOID, (x, y, -0.3 * size[2]), size, self.between(0, 7), free_path=grass)

    def scatter(self, things: dict[str, float], xs: tuple[float, float], ys: tuple[float, float]) -> None:
        """Put up to so many of each thing, named by its method, in a rectangle."""
        for name, most in things.items():
            for _ in range(round(self.between(0, most))):
                x, y = self.between(*xs), self.between(*ys)
                if math.hypot(x, y) > min(CLEARING, (xs[1] - xs[0]) / 6):
                    getattr(self, name)(x, y)


def street(rng: np.random.Generator) -> Place:
    """A road along x, with kerbs, traffic, and houses or greenery on each side."""
    place, along = Place(rng), (-EXTENT * 0.7, EXTENT * 0.7)
    for side in (-1, 1):
        kerb, walk = place.between(2.5, 11), place.between(1.5, 8)
        place.block(0, side * (kerb + 50), (4 * EXTENT, 100, place.between(0.04, 0.2)))
        place.scatter({"crowd": 6, "pole": 12, "tree": 10, "crate": 5}, along, (side * kerb, side * (kerb + walk)))
        place.scatter({"tree": 14, "bush": 20}, along, (side * (kerb + walk), side * 50))
        built, parked, x = place.between(0, 1.3), place.between(0, 0.9), -EXTENT
        while x < EXTENT:
            length = place.between(7, 30)
            if place.chance(built):
                place.house(x + length / 2, side * (kerb + walk + place.between(0, 3) ** 2), length)
            if place.chance(0.3):
                place.fence(x + length / 2, side * (kerb + walk), length)
            x += length + place.between(0, 3) ** 2
        for x in np.arange(*along, 6).tolist():
            y = side * (kerb - 1 if place.chance(0.75) else place.between(0, kerb))
            if place.chance(parked) and (abs(x) > 8 or abs(y) > 2.5):
                place.car(x + place.between(-0.5, 0.5), y, place.between(-0.1, 0.1))
    return place


def room(rng: np.random.Generator) -> Place:
    """An office, a corridor or a hall."""
    place, height = Place(rng), rng.uniform(2.4, 6)
    west, east, south, north = (1.2 * np.exp(rng.uniform(0, 2.8, 4))).tolist()
    place.block(0, 0, (100, 100, 1), base=height)
    for x, y in ((-west - 50, 0), (east + 50, 0), (0, -south - 50), (0, north + 50)):
        place.block(x, y, (100, 100, height))
    items = min((west + east) * (south + north) / 8, 25) + 2
    things = {"table": items, "crate": items, "crowd": items / 4, "pole": items / 3, "bush": 1}
    place.scatter(things, (-west, east), (-south, north))
    for _ in range(rng.integers(8)):  # Beams, shelves and lamps.
        size = (place.between(0.3, 12), place.between(0.1, 0.6), place.between(0.05, 0.6))
        x, y, yaw = place.between(-west, east), place.between(-south, north), math.pi / 2 * place.chance(0.5)
        place.block(x, y, size, base=place.between(2, height), yaw=yaw)
    return place


def field(rng: np.random.Generator) -> Place:
    """Open land, a park or a wood."""
    place, half = Place(rng), rng.uniform(25, EXTENT)
    things = {"mound": 25, "tree": 70, "bush": 60, "pole": 20, "crowd": 15, "crate": 10}
    place.scatter({name: most * rng.random() for name, most in things.items()}, (-half, half), (-half, half))
    for x, y in rng.uniform(8, half, (rng.integers(8), 2)) * rng.choice([-1, 1], 2):
        place.car(x, y, place.between(0, 7))
        place.fence(-x, y, place.between(5, 40))
    return place
