#pragma once

// Tells whether a user's function takes what its definition says. Every name that the generated
// lines use begins skud_, since the user's macros are in force there.

namespace skud_user_detail {

template <typename T>
constexpr char kKind = static_cast<T>(0.5) == 0 ? 'i' : 'f';
template <typename T>
constexpr char kKind<T*> = 'p';

}  // namespace skud_user_detail

template <typename Function>
struct skud_signature;

template <typename Result, typename... Parameters>
struct skud_signature<Result(Parameters...)> {
  static constexpr bool skud_is(int pointers, int integers) {
    int place = 0;
    return sizeof...(Parameters) == pointers + integers &&
           ((skud_user_detail::kKind<Parameters> == (place++ < pointers ? 'p' : 'i')) && ...);
  }
};

template <typename Result, typename... Parameters>
struct skud_signature<Result(Parameters...) noexcept> : skud_signature<Result(Parameters...)> {};
