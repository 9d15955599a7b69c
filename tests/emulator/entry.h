// Goes before a kernel's source. EXPORT_KERNEL, after the source, describes the kernel to kernels.py.
#pragma once
#include "arithmetic.h"
#include "ptx.h"

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace emulator {

template <typename T> constexpr char KIND = __is_class(T) || __is_union(T) ? 'V' : 'i';
template <> constexpr char KIND<float> = 'f';
template <> constexpr char KIND<double> = 'f';
template <> constexpr char KIND<bool> = 'b';

template <typename T> constexpr Parameter POINTER = {'p', KIND<typename Element<T>::type>, sizeof(typename Element<T>::type)};
template <typename T> constexpr Parameter POINTER<const T> = POINTER<T>;
template <typename T> constexpr Parameter POINTER<volatile T> = POINTER<T>;
template <typename T> constexpr Parameter POINTER<const volatile T> = POINTER<T>;
// These are the types in which kernels move raw bytes.
template <> constexpr Parameter POINTER<void> = {'p', 'V', 1};
template <> constexpr Parameter POINTER<uint4> = {'p', 'V', 16};

template <typename T> constexpr Parameter PARAMETER = {'v', KIND<T>, sizeof(T)};
template <typename T> constexpr Parameter PARAMETER<T*> = POINTER<T>;

template <auto KERNEL>
struct Exported;

template <typename... Types, void (*KERNEL)(Types...)>
struct Exported<KERNEL> {
    template <int... POSITIONS>
    struct Call {
        static void run(void** arguments) { KERNEL(*(Types*)arguments[POSITIONS]...); }
    };
    static constexpr Parameter parameters[] = {PARAMETER<Types>..., {}};
    static constexpr Entry entry = {Call<__integer_pack(sizeof...(Types))...>::run, parameters, sizeof...(Types), __bss_start, _end};
};

}  // namespace emulator

#define EXPORT_KERNEL(...) \
    extern "C" __attribute__((visibility("default"))) const emulator::Entry kernel_entry = emulator::Exported<__VA_ARGS__>::entry;
