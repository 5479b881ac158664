#include "store/checksum.h"

#include <cstring>
#include <initializer_list>
#include <string>

namespace tvm_tensorrt {
namespace {

constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F,
                   kPrime3 = 0x165667B19E3779F9, kPrime4 = 0x85EBCA77C2B2AE63,
                   kPrime5 = 0x27D4EB2F165667C5;

uint64_t RotateLeft(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

uint64_t Absorb(uint64_t lane, uint64_t word) {
  return RotateLeft(lane + word * kPrime2, 31) * kPrime1;
}

template <typename Word>
uint64_t Next(const char*& at) {
  Word word;
  std::memcpy(&word, at, sizeof(word));
  at += sizeof(word);
  return word;
}

}  // namespace

uint64_t Xxh64(const std::vector<std::string_view>& parts) {
  constexpr size_t kStripe = 32;
  uint64_t a = kPrime1 + kPrime2, b = kPrime2, c = 0, d = -kPrime1, size = 0;
  auto absorb = [&](std::string_view bytes) {  // Returns what fills no stripe.
    const char *at = bytes.data(), *end = at + bytes.size() / kStripe * kStripe;
    while (at != end) {
      a = Absorb(a, Next<uint64_t>(at));
      b = Absorb(b, Next<uint64_t>(at));
      c = Absorb(c, Next<uint64_t>(at));
      d = Absorb(d, Next<uint64_t>(at));
    }
    return std::string(bytes.substr(end - bytes.data()));
  };
  std::string rest;
  for (std::string_view part : parts) {
    size += part.size();
    const std::string_view head = part.substr(0, kStripe - rest.size());
    rest = absorb(rest.append(head));
    if (rest.empty()) rest = absorb(part.substr(head.size()));
  }

  const char *at = rest.data(), *end = at + rest.size();
  uint64_t hash = kPrime5;
  if (size >= kStripe) {
    hash = RotateLeft(a, 1) + RotateLeft(b, 7) + RotateLeft(c, 12) + RotateLeft(d, 18);
    for (uint64_t lane : {a, b, c, d}) hash = (hash ^ Absorb(0, lane)) * kPrime1 + kPrime4;
  }
  hash += size;
  while (end - at >= 8) {
    hash = RotateLeft(hash ^ Absorb(0, Next<uint64_t>(at)), 27) * kPrime1 + kPrime4;
  }
  if (end - at >= 4) hash = RotateLeft(hash ^ Next<uint32_t>(at) * kPrime1, 23) * kPrime2 + kPrime3;
  while (at != end) hash = RotateLeft(hash ^ Next<uint8_t>(at) * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

}  // namespace tvm_tensorrt
